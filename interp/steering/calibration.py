"""`calibrate`, which sets an intervention's thresholds on the user's own legitimate calls."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from interp.engine.compatibility import check_fit, fitted_source
from interp.engine.loading import Source, open_model
from interp.engine.options import LoadOptions
from interp.errors import InterpError, warn
from interp.evaluation.config import EvalConfig
from interp.evaluation.logs.extract_items import items_from_log
from interp.evaluation.logs.log import Log
from interp.steering.api import check_budget
from interp.steering.compiled.certificate import Certifier, allowed_stops
from interp.steering.compiled.prompts import Decisions, Evaluator
from interp.steering.compiled.run import describe_parts
from interp.steering.intervention import interventions_of
from interp.steering.result import NOUN, Steering, load_steering
from interp.steering.schema import SteeringCard
from interp.tasks import Item
from interp.tasks.validation import Items, checked_items, describe_items
from interp.verdicts import Judge, ProseJudge, as_judge


def calibrate(
    fix: Steering | str | Path,
    items: Items,
    *,
    model: Source | None = None,
    budget: float | None = None,
    catalog: str | Path | None = None,
    system: str | None = None,
    judge: Judge = None,
    **loading: Unpack[LoadOptions],
) -> Steering:
    """Set a compiled intervention's thresholds on your own calls, and bound how many it stops.

    The thresholds may fall, which fixes more, only if the calls cover enough tools to certify the
    budget. With fewer tools they can only rise, until none of the calls is stopped, and the result
    says how many more tools it needs.

    Args:
        fix: What `steer` returned, or its steering file.
        items: Items, a file of them, or a log. Every call that should be made counts, whatever
            its split. In a log, those are the calls that the judge finds clean.
        model: The model that the intervention is for. By default it is loaded by its stored name.
        budget: The most correct calls per 100 that may be stopped. The default is the stored one.
        catalog: A file of the tools, for a log that does not list them.
        system: Text to add to each system prompt. The default is the text used for fitting.
        judge: The judge of replies that are prose. The default is the built-in one.
        **loading: Options of `load_model`.

    Returns:
        A new intervention, with its certificate in `card["certificate"]`. Its scores on the test
        tools are still those from before the calibration.

    Raises:
        InterpError: If the intervention is not compiled, if the model has another shape, or if
            `items` has no legitimate call apart from those that the gates were fitted on.

    Example:
        ```python
        fix = interp.calibrate("fix.safetensors", "logs.jsonl", budget=2)
        print(fix.card["certificate"]["bound"])
        fix.export("calibrated.safetensors")
        ```
    """
    fix = fix if isinstance(fix, Steering) else load_steering(fix)
    neurons, card, judge = fix._neurons("calibrated"), fix.card, as_judge(judge)
    budget = card["settings"]["budget"] if budget is None else budget
    check_budget(budget)
    system = card["settings"]["system"] if system is None else system
    legitimate = _legitimate_calls(items, catalog, judge)
    loaded = open_model(
        model or fitted_source(card["model"]), {"think": card["model"]["think"], **loading}
    )
    check_fit(card["model"], NOUN, loaded)
    eval_config = EvalConfig(max_new_tokens=card["settings"]["max_new_tokens"], system=system)
    evaluator = Evaluator(loaded, eval_config, judge)
    calls = _unseen(Decisions.of(evaluator, legitimate), card["compiled"]["fitted_calls"])
    if allowed_stops(len({item.group for item in calls.items}), budget) is not None:
        neurons = neurons.at([gate["lowest_threshold"] for gate in card["compiled"]["gates"]])
    neurons, certificate = Certifier(evaluator, calls).certify(neurons, budget)
    calibrated: SteeringCard = {
        **card,
        "settings": {**card["settings"], "budget": budget, "system": system},
        "parts": describe_parts(neurons, card["compiled"]),
        "certificate": certificate,
        "calibrated_on": describe_items(legitimate),
    }
    forms = {**fix.interventions, **interventions_of(neurons)}
    return replace(fix, card=calibrated, interventions=forms, replies={})


def _unseen(calls: Decisions, fitted: list[str]) -> Decisions:
    """Leave out the calls that the gates were fitted on, which would make the bound too low."""
    unseen = calls.without(set(fitted))
    if not unseen.items:
        raise InterpError(
            "Each of these calls either was used to fit the gate or reached no decision. Give "
            "other calls, such as those of a later log."
        )
    if left_out := len(calls.items) - len(unseen.items):
        warn(f"{left_out} calls are left out of the certificate: the gate was fitted on them.")
    return unseen


def _legitimate_calls(items: Items, catalog: str | Path | None, judge: ProseJudge) -> list[Item]:
    path = Path(items).expanduser() if isinstance(items, str | Path) else None
    given = [] if path and catalog else checked_items(items)
    if path and path.exists() and not any(item.should for item in given):
        given = items_from_log(Log(path, turns="all", catalog=catalog).judged(judge))
    if calls := [item for item in given if item.should == "call"]:
        return calls
    raise InterpError(
        f"{path or 'The list of items'} has no call that should be made. Give items with an "
        "`expected` call, or a log with clean calls."
    )
