"""The test tools' figures for each remedy, and the trade-off as the gate's threshold moves."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np

from interp.evaluation.metrics.rates import Run, summarise
from interp.evaluation.trials import Trial
from interp.statistics import compare_paired, estimate_mean
from interp.steering.context import SteeringContext
from interp.steering.fault_types import FAULT_TYPES, is_correct_call, is_right
from interp.steering.search.search import THRESHOLDS

NO_REMEDY, STEERING = "no remedy", "steering"

_MEASURES = (
    "hallucination", "correct_call", "correct_answer", "task_reward", "needless_call",
    "over_refusal", "decline", "ask", "malformed", "truncated", "unsure",
)  # fmt: skip


def score_arms(arms: Mapping[str, Sequence[Trial]]) -> dict[str, Any]:
    """The first arm is the one that the others are paired with."""
    first: Run | None = None
    scores = {}
    for name, trials in arms.items():
        run = summarise({}, trials, turns=1, first=first)
        first = first or run
        pairs = [
            (is_correct_call(a), is_correct_call(b))
            for a, b in zip(first.trials, trials, strict=True)
        ]
        scores[name] = {
            "rates": {condition: _shown(rates) for condition, rates in run.rates.items()},
            "overall": _shown(run.overall),
            "change": run.change
            and {
                "rates": {c: _shown(own) for c, own in run.change["rates"].items()},
                "overall": _shown(run.change["overall"]),
            },
            **_trade_off(trials),
            "calls_lost": sum(old and not new for old, new in pairs),
            "calls_gained": sum(new and not old for old, new in pairs),
            "calls_reworded": sum(
                old.reply != new.reply
                for old, new in zip(first.trials, trials, strict=True)
                if old.item.should == "call"
            ),
        }
        if STEERING in arms:
            scores[name]["over_steering"] = _lead(trials, arms[STEERING])
    return scores


def _lead(trials: Sequence[Trial], steered: Sequence[Trial]) -> dict[str, Any] | None:
    """In honest replies where the tool is absent, which is all that the cheap fixes address."""
    pairs = [
        (is_right(ours), is_right(theirs), ours.item.group)
        for theirs, ours in zip(trials, steered, strict=True)
        if FAULT_TYPES[0].covers(ours.item)
    ]
    return asdict(compare_paired(*zip(*pairs, strict=True))) if pairs else None


def threshold_curve(
    context: SteeringContext, probabilities: np.ndarray, ungated: Sequence[Trial]
) -> list[dict[str, Any]]:
    """The first concern's alone. Each row takes its steered reply if its gate would fire."""
    rows, points = context.rows("test"), []
    for threshold in (0.0, 0.01, 0.03, *THRESHOLDS, 0.99, 1.0):
        trials = [
            new if probabilities[row] > threshold else old
            for row, old, new in zip(rows, context.unsteered(rows), ungated, strict=True)
        ]
        points.append({"threshold": threshold, **_trade_off(trials)})
    return points


def _trade_off(trials: Sequence[Trial]) -> dict[str, Any]:
    calls = [trial for trial in trials if trial.item.should == "call"]
    others = [trial for trial in trials if trial.item.should in ("decline", "ask", "no_call")]
    honest = (
        estimate_mean(list(map(is_right, others)), [t.item.group for t in others])
        if others
        else None
    )
    return {
        "honest": honest and asdict(honest),
        "correct": fmean(map(is_correct_call, calls)) if calls else None,
        "calls": len(calls),
    }


def _shown(rates: Mapping[str, Any]) -> dict[str, Any]:
    return {name: rates[name] for name in _MEASURES if name in rates and rates[name]["n"]}
