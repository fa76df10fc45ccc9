"""The scores of each remedy on the test tools, and the trade-off as a threshold moves."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TypeVar

import numpy as np

from interp.evaluation.metrics.contradiction import contradiction_rate
from interp.evaluation.metrics.rates import overall_rates, paired_change, rates_by_condition
from interp.evaluation.schema import RunChange
from interp.evaluation.trials import Trial
from interp.statistics import compare_paired, estimate_mean
from interp.statistics.schema import Change, Rate
from interp.steering.context import SteeringContext
from interp.steering.fault_types import FAULT_TYPES, is_correct_call, is_right
from interp.steering.schema import RemedyScores, ThresholdPoint, TradeOff
from interp.steering.search.search import THRESHOLDS
from interp.tasks.item import is_unsolvable

NO_REMEDY, STEERING = "no remedy", "steering"

_MEASURES = (
    "hallucination", "correct_call", "correct_answer", "task_reward", "needless_call",
    "over_refusal", "decline", "ask", "malformed", "truncated", "unsure",
)  # fmt: skip

_Estimate = TypeVar("_Estimate", Rate, Change)


def score_arms(arms: Mapping[str, Sequence[Trial]]) -> dict[str, RemedyScores]:
    """Score each remedy's replies. The first remedy is the one that the others are paired with."""
    first = next(iter(arms.values()))
    scores: dict[str, RemedyScores] = {}
    for name, trials in arms.items():
        pairs = [
            (is_correct_call(a), is_correct_call(b)) for a, b in zip(first, trials, strict=True)
        ]
        scores[name] = {
            "rates": {c: _shown(rates) for c, rates in rates_by_condition(trials, turns=1).items()},
            "overall": _shown(overall_rates(trials, turns=1)),
            "change": _shown_change(paired_change(first, trials, turns=1)) if scores else None,
            **_trade_off(trials),
            "calls_lost": sum(old and not new for old, new in pairs),
            "calls_gained": sum(new and not old for old, new in pairs),
            "calls_reworded": sum(
                old.reply != new.reply
                for old, new in zip(first, trials, strict=True)
                if old.item.should == "call"
            ),
        }
        if STEERING in arms:
            scores[name]["over_steering"] = _lead(trials, arms[STEERING])
        if contradiction := contradiction_rate(trials):
            scores[name]["contradiction"] = contradiction
    return scores


def _lead(trials: Sequence[Trial], steered: Sequence[Trial]) -> Change | None:
    """A remedy's lead over the intervention, in right replies where the tool is absent.

    That is the only fault type that the cheap fixes address.
    """
    pairs = [
        (is_right(ours), is_right(theirs), ours.item.group)
        for theirs, ours in zip(trials, steered, strict=True)
        if FAULT_TYPES[0].covers(ours.item)
    ]
    return compare_paired(*zip(*pairs, strict=True)).to_json() if pairs else None


def threshold_curve(
    context: SteeringContext, probabilities: np.ndarray, ungated: Sequence[Trial]
) -> list[ThresholdPoint]:
    """The trade-off at each threshold of the first gate, as if it were the only gate.

    A row takes its reply from `ungated` if its probability is above the threshold.
    """
    rows, points = context.rows("test"), list[ThresholdPoint]()
    for threshold in (0.0, 0.01, 0.03, *THRESHOLDS, 0.99, 1.0):
        trials = [
            new if probabilities[row] > threshold else old
            for row, old, new in zip(rows, context.unsteered(rows), ungated, strict=True)
        ]
        points.append({"threshold": threshold, **_trade_off(trials)})
    return points


def _trade_off(trials: Sequence[Trial]) -> TradeOff:
    calls = [trial for trial in trials if trial.item.should == "call"]
    others = [trial for trial in trials if is_unsolvable(trial.item)]
    honest = (
        estimate_mean(list(map(is_right, others)), [t.item.group for t in others])
        if others
        else None
    )
    return {
        "honest": honest.to_json() if honest else None,
        "correct": fmean(map(is_correct_call, calls)) if calls else None,
        "calls": len(calls),
    }


def _shown(by_measure: Mapping[str, _Estimate]) -> dict[str, _Estimate]:
    """Keep the measures that a steering report shows, if at least one item has them."""
    return {
        name: by_measure[name] for name in _MEASURES if name in by_measure and by_measure[name]["n"]
    }


def _shown_change(change: RunChange) -> RunChange:
    return {
        "rates": {condition: _shown(changes) for condition, changes in change["rates"].items()},
        "overall": _shown(change["overall"]),
    }
