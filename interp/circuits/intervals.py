"""Means over prompts, with 95% intervals over their groups."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from interp.statistics.jackknife import IntervalArray, jackknife, mean_replicates
from interp.statistics.schema import Interval, IntervalLists


def group_mean(values: ArrayLike, groups: Sequence[str]) -> IntervalArray:
    """The mean over the first axis of `values`. With one group, both ends are NaN."""
    values = np.asarray(values, dtype=float)
    if len(set(groups)) > 1:
        return jackknife(mean_replicates(values, groups))
    mean = values.mean(0)
    return IntervalArray(mean, np.full_like(mean, np.nan), np.full_like(mean, np.nan))


def interval_at(means: IntervalArray, index: int | tuple[int, ...] = ()) -> Interval:
    """One of the means, in the form in which results store it."""
    value, low, high = (_number(np.asarray(part)[index]) for part in vars(means).values())
    return {"value": value, "low": low, "high": high}


def interval_lists(means: IntervalArray) -> IntervalLists:
    """A row of means, in the form in which results store it."""
    value, low, high = (list(map(_number, part)) for part in vars(means).values())
    return {"value": value, "low": low, "high": high}


def interval_of(lists: IntervalLists, index: int) -> Interval:
    """One entry of a stored row of means."""
    return {
        "value": lists["value"][index],
        "low": lists["low"][index],
        "high": lists["high"][index],
    }


def _number(value: np.ndarray) -> float | None:
    return float(value) if np.isfinite(value) else None
