"""The whole of `steer` where the fix cannot be weights: a search over edits to activations."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from torch import Tensor

from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.compatibility import check_parent, describe_fit
from interp.steering.config import SteerConfig
from interp.steering.context import SteeringContext, ordinary_items
from interp.steering.export.tuning import ADDITIVE, LORA, Intervention, tune_additive, tune_lora
from interp.steering.result import Steering
from interp.steering.scoring.baselines import UNGATED, run_baselines
from interp.steering.scoring.scores import NO_REMEDY, STEERING, score_arms, threshold_curve
from interp.steering.scoring.side_effects import side_effects
from interp.steering.search.candidates import list_candidates
from interp.steering.search.gates import fit_detectors
from interp.steering.search.search import Search, describe_choice


def steer_hooked(request: SteerConfig, load: Callable[[], Model], reason: str) -> Steering:
    """`reason` says why the gate is not compiled."""
    started, budget = time.monotonic(), request.budget
    items = [*request.items, *ordinary_items()]
    context = SteeringContext.observe(load(), items, request.settings, request.judge)
    about, before = describe_fit(context.model), None
    if request.load_base:
        template, prefixes = context.model.template, [own for own in context.prefixes if own]
        del context.model
        parent = request.load_base()
        check_parent(parent, about, template)
        before = parent.record(prefixes)
        del parent
        context.reopen(load())
    endless = replace(context.window, tokens=None) if request.gated else None
    window = context.window if request.where == "decision" else endless
    search = Search(context, budget, window, request.gated)
    _search(search, before, request.directions)
    choices, rows = search.choices, context.rows("test")
    card = request.card(about) | {
        "search": search.record,
        "parts": list(map(describe_choice, choices)),
        "seconds": time.monotonic() - started,
        "not_compiled": reason,
    }
    arms, served = {NO_REMEDY: context.unsteered(rows)}, {}
    if choices:
        served[STEERING] = Intervention([edit for choice in choices for edit in choice.edits()])
        for form, tune in ((ADDITIVE, tune_additive), (LORA, tune_lora)):
            if form in request.forms and (tuned := tune(context, choices, budget)):
                served[form] = tuned
    for name, intervention in served.items():
        with intervention.on(context.model) as edits:
            arms[name] = context.steered(rows, edits)
    if choices and request.rivals:
        arms |= run_baselines(context, choices, budget)
        card["curve"] = threshold_curve(context, choices[0].detector.probabilities, arms[UNGATED])
    card["scores"] = score_arms(arms)
    card["side_effects"] = {
        k: side_effects(context, v, request.transfer) for k, v in served.items()
    }
    return Steering(card=card, interventions=served, replies=arms)


def _search(search: Search, base: Activations | None, given: Mapping[str, Tensor]) -> None:
    for concern, detector in fit_detectors(search.context).items():
        # Without gates, a second patch would act on the first one's rows too.
        if search.gated or not search.choices:
            propose = partial(list_candidates, search.context, concern, detector, base, given)
            search.add(concern, detector, propose)
