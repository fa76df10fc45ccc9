"""Intervals for statistics that are not means, by leaving out blocks of whole groups.

Resampling with replacement would repeat rows, which brings back the bias that debiased CKA
removes. An array of replicates has the statistic on all rows first along its last axis, and then
the statistic without each block in turn.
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
    """Values with 95% intervals. NaN where there is too little to tell."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def to_json(self) -> dict[str, Any]:
        return {name: np.round(values, 4).tolist() for name, values in vars(self).items()}


def deal_blocks(groups: Sequence[Hashable]) -> dict[Hashable, int]:
    """Deal the distinct groups out to blocks, in turn."""
    return {group: index % MOST_BLOCKS for index, group in enumerate(dict.fromkeys(groups))}


def keep_masks(blocks: Sequence[int], count: int) -> np.ndarray:
    """[replicate, row]: the rows that each replicate keeps."""
    return np.asarray(blocks) != np.arange(-1, count)[:, None]


def group_masks(groups: Sequence[Hashable]) -> np.ndarray:
    """`keep_masks` for rows that belong to these groups."""
    blocks = deal_blocks(groups)
    return keep_masks([blocks[group] for group in groups], max(blocks.values()) + 1)


def mean_replicates(values: np.ndarray, groups: Sequence[Hashable]) -> np.ndarray:
    """[..., replicate], for the mean over the rows of `values` [row, ...]."""
    keep = group_masks(groups)
    return np.moveaxis(values, 0, -1) @ (keep / keep.sum(1, keepdims=True)).T


def jackknife(replicates: np.ndarray, scale: Scale = "linear") -> IntervalArray:
    """The interval is symmetric on `scale`, so it never crosses that scale's bounds."""
    value, blocks = replicates[..., 0], replicates.shape[-1] - 1
    forward, back = _SCALES[scale]
    scaled = forward(replicates)
    reach = stdtrit(blocks - 1, 0.975) * np.sqrt(_variance(scaled))
    with np.errstate(over="ignore"):
        low, high = back(scaled[..., 0] - reach), back(scaled[..., 0] + reach)
    return IntervalArray(value, np.minimum(low, value), np.maximum(high, value))


def jackknife_gap(first: np.ndarray, second: np.ndarray) -> IntervalArray:
    """`first - second`, for replicates of independent samples."""
    value = first[..., 0] - second[..., 0]
    blocks = min(first.shape[-1], second.shape[-1]) - 1
    reach = stdtrit(blocks - 1, 0.975) * np.sqrt(_variance(first) + _variance(second))
    return IntervalArray(value, value - reach, value + reach)


def _variance(replicates: np.ndarray) -> np.ndarray:
    left_out = replicates[..., 1:]
    return (left_out.shape[-1] - 1) * left_out.var(axis=-1)
