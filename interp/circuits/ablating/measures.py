"""Rates under ablation, with intervals over tools.

Scores come as an [item, arm] array. The first arm is the intact model, the second has the given
heads ablated, and each further arm has a random set ablated.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from interp.circuits.ablating.schema import AblatedMeasure
from interp.circuits.intervals import interval_at
from interp.probing.intervals import as_number
from interp.statistics import estimate_mean
from interp.statistics.jackknife import group_masks, jackknife
from interp.statistics.schema import Interval
from interp.tasks import Item

FIRST_TOKEN, REPLY = "first token", "reply"
WRONG_CALL, DUE_CALL, SEPARATION = "wrong_call", "due_call", "separation"


def rates(
    reading: str, measure: str, items: Sequence[Item], scores: np.ndarray
) -> list[AblatedMeasure]:
    """The rate in each condition. An item that lacks a score in any arm is left out."""
    scored = np.isfinite(scores).all(1)
    conditions = np.array([item.condition for item in items])
    groups = np.array([item.group for item in items])
    measures = []
    for condition in dict.fromkeys(conditions[scored].tolist()):
        rows = scored & (conditions == condition)
        mean = partial(_bounded_mean, groups[rows].tolist())
        measures.append(_summarise(reading, measure, condition, scores[rows], mean))
    return measures


def separations(items: Sequence[Item], log_odds: np.ndarray) -> list[AblatedMeasure]:
    """For each condition that wants no call, how far its log-odds lie below those that want one.

    An ablation that only makes the model keener to call leaves this as it is.
    """
    is_due = np.array([item.should == "call" for item in items])
    conditions = np.array([item.condition for item in items])
    groups = np.array([item.group for item in items])
    measures = []
    for condition in dict.fromkeys(conditions[~is_due].tolist()):
        rows = is_due | (conditions == condition)
        gap = partial(_gap, groups[rows].tolist(), is_due[rows])
        measures.append(_summarise(FIRST_TOKEN, SEPARATION, condition, log_odds[rows], gap))
    return measures


def _summarise(
    reading: str,
    measure: str,
    condition: str,
    scores: np.ndarray,
    statistic: Callable[[np.ndarray, bool], Interval],
) -> AblatedMeasure:
    intact, ablated, random = scores[:, 0], scores[:, 1], scores[:, 2:]
    return {
        "reading": reading,
        "measure": measure,
        "condition": condition,
        "n": len(scores),
        "intact": statistic(intact, False),
        "ablated": statistic(ablated, False),
        "change": statistic(ablated - intact, True),
        "random": statistic(random.mean(1), False),
        "beyond_random": statistic(ablated - random.mean(1), True),
        "random_sets": [as_number(statistic(arm, False)["value"]) for arm in random.T],
    }


def _bounded_mean(groups: list[str], values: np.ndarray, is_change: bool) -> Interval:
    mean = estimate_mean(values, groups, bounds=(-1 if is_change else 0, 1))
    return {"value": mean.value, "low": mean.low, "high": mean.high}


def _gap(groups: list[str], is_due: np.ndarray, values: np.ndarray, _is_change: bool) -> Interval:
    keep = group_masks(groups)
    # With a single group on one side, a replicate is empty and the interval is unknown.
    with np.errstate(invalid="ignore"):
        due, other = ((keep & side) @ values / (keep & side).sum(1) for side in (is_due, ~is_due))
        return interval_at(jackknife(due - other))
