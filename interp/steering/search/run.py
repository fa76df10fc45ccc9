"""The steps of `steer` for a hooked intervention, which is a set of edits to activations."""

import time
from collections.abc import Callable
from functools import partial

from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.compatibility import check_parent, describe_fit
from interp.steering.config import SteerConfig
from interp.steering.context import SteeringContext, ordinary_items
from interp.steering.export.tuning import tune_additive, tune_lora
from interp.steering.intervention import ADDITIVE, LORA, Intervention
from interp.steering.result import Steering
from interp.steering.schema import UnscoredCard
from interp.steering.scoring.baselines import UNGATED, run_baselines
from interp.steering.scoring.scores import NO_REMEDY, STEERING, score_arms, threshold_curve
from interp.steering.scoring.side_effects import side_effects
from interp.steering.search.at_choice import at_choice
from interp.steering.search.candidates import list_candidates
from interp.steering.search.gates import fit_gate_probes
from interp.steering.search.search import Search, describe_choice


def steer_hooked(config: SteerConfig, load: Callable[[], Model], reason: str) -> Steering:
    """Search for a hooked intervention, tune its exported forms, and score them on test tools.

    `load` returns the model, and is called again if the model was freed to make room for its base.
    `reason` says why the intervention is not compiled.
    """
    started, budget = time.monotonic(), config.budget
    items = [*config.items, *ordinary_items()]
    in_reasoning, cues = config.where == "choice", None
    context = SteeringContext.observe(
        load(), items, config.eval_config, config.judge, record=not in_reasoning
    )
    if in_reasoning:
        context, cues = at_choice(context)
    model_info, base_activations = describe_fit(context.model), None
    if config.load_base:
        template, prefixes = (
            context.model.template,
            [prefix for prefix in context.prefixes if prefix],
        )
        del context.model
        parent = config.load_base()
        check_parent(parent, model_info, template)
        base_activations = parent.record(prefixes)
        del parent
        context.reopen(load())
    search = _search(context, config, base_activations)
    choices, rows = search.choices, context.rows("test")
    card: UnscoredCard = {
        **config.new_card(model_info, search.record),
        "parts": list(map(describe_choice, choices)),
        "seconds": time.monotonic() - started,
        "not_compiled": reason,
    }
    if cues:
        card["choice"] = cues
    arms, forms = {NO_REMEDY: context.unsteered(rows)}, {}
    if choices:
        forms[STEERING] = Intervention([edit for choice in choices for edit in choice.edits()])
        for form, tune in ((ADDITIVE, tune_additive), (LORA, tune_lora)):
            if form in config.forms and (tuned := tune(context, choices, budget)):
                forms[form] = tuned
    for name, intervention in forms.items():
        with intervention.on(context.model) as edits:
            arms[name] = context.steered(rows, edits)
    if choices and config.rivals:
        arms |= run_baselines(context, choices, budget)
        card["curve"] = threshold_curve(context, choices[0].probe.probabilities, arms[UNGATED])
    scores = score_arms(arms)
    effects = {name: side_effects(context, form, config.transfer) for name, form in forms.items()}
    return Steering(
        card={**card, "scores": scores, "side_effects": effects}, interventions=forms, replies=arms
    )


def _search(context: SteeringContext, config: SteerConfig, base: Activations | None) -> Search:
    search, given = Search(context, config), config.signed_directions
    for fault_type, probe in fit_gate_probes(context).items():
        # Without gates, a second part would also act on the rows of the first.
        if config.gated or not search.choices:
            propose = partial(list_candidates, context, fault_type, probe, base, given)
            search.add(fault_type, probe, propose)
    return search
