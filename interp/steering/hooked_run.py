"""The whole of `steer` where the fix cannot be weights: a search over edits to activations."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from torch import Tensor

from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.fitting import check_parent, describe_fit
from interp.steering.bench import Bench, ordinary_items
from interp.steering.candidates import list_candidates
from interp.steering.gates import fit_detectors
from interp.steering.request import SteerRequest
from interp.steering.result import Steering
from interp.steering.rivals import UNGATED, run_rivals
from interp.steering.scores import NO_REMEDY, STEERING, score_arms, threshold_curve
from interp.steering.search import Search, describe_choice
from interp.steering.served import ADDITIVE, LORA, Intervention, tune_additive, tune_lora
from interp.steering.side_effects import side_effects


def steer_hooked(request: SteerRequest, load: Callable[[], Model], reason: str) -> Steering:
    """`reason` says why the gate is not compiled."""
    started, budget = time.monotonic(), request.budget
    items = [*request.items, *ordinary_items()]
    bench = Bench.observe(load(), items, request.settings, request.judge)
    about, before = describe_fit(bench.model), None
    if request.load_base:
        template, prefixes = bench.model.template, [own for own in bench.prefixes if own]
        del bench.model
        parent = request.load_base()
        check_parent(parent, about, template)
        before = parent.record(prefixes)
        del parent
        bench.reopen(load())
    endless = replace(bench.window, tokens=None) if request.gated else None
    window = bench.window if request.where == "decision" else endless
    search = Search(bench, budget, window, request.gated)
    _search(search, before, request.directions)
    choices, rows = search.choices, bench.rows("test")
    card = request.card(about) | {
        "search": search.record,
        "parts": list(map(describe_choice, choices)),
        "seconds": time.monotonic() - started,
        "not_compiled": reason,
    }
    arms, served = {NO_REMEDY: bench.unsteered(rows)}, {}
    if choices:
        served[STEERING] = Intervention([edit for choice in choices for edit in choice.edits()])
        for form, tune in ((ADDITIVE, tune_additive), (LORA, tune_lora)):
            if form in request.forms and (tuned := tune(bench, choices, budget)):
                served[form] = tuned
    for name, intervention in served.items():
        with intervention.on(bench.model) as edits:
            arms[name] = bench.steered(rows, edits)
    if choices and request.rivals:
        arms |= run_rivals(bench, choices, budget)
        card["curve"] = threshold_curve(bench, choices[0].detector.chances, arms[UNGATED])
    card["scores"] = score_arms(arms)
    card["side_effects"] = {k: side_effects(bench, v, request.transfer) for k, v in served.items()}
    return Steering(card=card, interventions=served, replies=arms)


def _search(search: Search, base: Activations | None, given: Mapping[str, Tensor]) -> None:
    for concern, detector in fit_detectors(search.bench).items():
        # Without gates, a second patch would act on the first one's rows too.
        if search.gated or not search.choices:
            propose = partial(list_candidates, search.bench, concern, detector, base, given)
            search.add(concern, detector, propose)
