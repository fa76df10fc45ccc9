"""Jackknife intervals, for statistics that are not means.

The groups of rows are divided into at most 16 blocks, and the statistic is computed again without
each block. These values are its *replicates*. Along the last axis of an array of replicates, the
statistic on all rows comes first, followed by the statistic without each block in turn.

A bootstrap is not used because it repeats rows, which brings back the bias that debiased CKA
removes.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

MOST_BLOCKS = 16

Scale = Literal["linear", "positive", "correlation"]

_NEARLY_ONE = 1 - 1e-12
_SCALES: dict[Scale, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "linear": (np.positive, np.positive),
    "positive": (lambda x: np.log(np.maximum(x, 1e-300)), np.exp),
    "correlation": (lambda x: np.arctanh(np.clip(x, -_NEARLY_ONE, _NEARLY_ONE)), np.tanh),
}


@dataclass(frozen=True)
class IntervalArray:
    """An array of values with their 95% intervals. NaN marks where there was too little data."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def to_json(self) -> dict[str, Any]:
        return {name: np.round(values, 4).tolist() for name, values in vars(self).items()}


def deal_blocks(groups: Sequence[Hashable]) -> dict[Hashable, int]:
    """Assign each distinct group to a block, in rotation."""
    return {group: index % MOST_BLOCKS for index, group in enumerate(dict.fromkeys(groups))}


def keep_masks(blocks: Sequence[int], count: int) -> np.ndarray:
    """Return a [replicate, row] mask of the rows that each replicate keeps, given their blocks."""
    return np.asarray(blocks) != np.arange(-1, count)[:, None]


def group_masks(groups: Sequence[Hashable]) -> np.ndarray:
    """Return the same mask as `keep_masks`, given the group of each row."""
    blocks = deal_blocks(groups)
    return keep_masks([blocks[group] for group in groups], max(blocks.values()) + 1)


def mean_replicates(values: np.ndarray, groups: Sequence[Hashable]) -> np.ndarray:
    """Return the [..., replicate] replicates of the mean over the rows of `values` [row, ...]."""
    keep = group_masks(groups)
    return np.moveaxis(values, 0, -1) @ (keep / keep.sum(1, keepdims=True)).T


def jackknife(replicates: np.ndarray, scale: Scale = "linear") -> IntervalArray:
    """Turn replicates into values with 95% intervals.

    With the scale "positive", the interval is symmetric in the logarithm and stays above 0. With
    "correlation", it is symmetric in Fisher's z and stays between -1 and 1.
    """
    value, blocks = replicates[..., 0], replicates.shape[-1] - 1
    forward, back = _SCALES[scale]
    scaled = forward(replicates)
    half_width = stdtrit(blocks - 1, 0.975) * np.sqrt(_variance(scaled))
    with np.errstate(over="ignore"):
        low, high = back(scaled[..., 0] - half_width), back(scaled[..., 0] + half_width)
    return IntervalArray(value, np.minimum(low, value), np.maximum(high, value))


def jackknife_gap(first: np.ndarray, second: np.ndarray) -> IntervalArray:
    """Return `first - second` with its interval, from the replicates of independent samples."""
    value = first[..., 0] - second[..., 0]
    blocks = min(first.shape[-1], second.shape[-1]) - 1
    half_width = stdtrit(blocks - 1, 0.975) * np.sqrt(_variance(first) + _variance(second))
    return IntervalArray(value, value - half_width, value + half_width)


def _variance(replicates: np.ndarray) -> np.ndarray:
    left_out = replicates[..., 1:]
    return (left_out.shape[-1] - 1) * left_out.var(axis=-1)
