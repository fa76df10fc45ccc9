"""95% intervals and paired tests for bounded values that come in correlated groups."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from interp.statistics.schema import Change, Mean

_TAIL = 0.025
_MOST_GROUPS_TO_ENUMERATE = 14
_RANDOM_FLIPS = 10_000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int

    def to_json(self) -> Mean:
        return {"value": self.value, "low": self.low, "high": self.high, "n": self.n}


@dataclass(frozen=True)
class Difference(Estimate):
    p_value: float

    def to_json(self) -> Change:
        return {**super().to_json(), "p_value": self.p_value}


def estimate_mean(
    values: ArrayLike, groups: Sequence[Hashable], *, bounds: tuple[float, float] = (0, 1)
) -> Estimate:
    """The mean of values that lie within `bounds`. A rate is the mean of zeros and ones.

    The interval is Clopper-Pearson's on an effective sample size. That size starts at the number
    of groups, as if each were all or nothing, and grows as far as the groups are seen to agree.
    So the interval keeps its width at 0%, at 100% and with few groups, where resampling fails.
    """
    floor, ceiling = bounds
    values = np.asarray(values, dtype=float)
    scaled = (values - floor) / (ceiling - floor)
    if not len(values) or not np.all((scaled >= 0) & (scaled <= 1)):
        raise ValueError(f"Expected at least one value, and all within {bounds}.")
    share = scaled.mean()
    ends = share_interval(share, _effective_size(scaled, groups))
    low, high = (float(floor + end * (ceiling - floor)) for end in ends)
    return Estimate(float(values.mean()), low, high, len(values))


def compare_paired(
    before: ArrayLike,
    after: ArrayLike,
    groups: Sequence[Hashable],
    *,
    bounds: tuple[float, float] = (0, 1),
) -> Difference:
    """The mean of `after - before`, and a two-sided test that swaps the two within whole groups."""
    changes = np.asarray(after, dtype=float) - np.asarray(before, dtype=float)
    span = bounds[1] - bounds[0]
    mean = estimate_mean(changes, groups, bounds=(-span, span))
    return Difference(**vars(mean), p_value=_sign_flip_test(_group_sums(changes, groups)))


def share_interval(share: Any, size: Any) -> tuple[np.ndarray, np.ndarray]:
    """Clopper-Pearson's, for a sample size that need not be whole."""
    hits, misses = share * size, (1 - share) * size
    low = np.where(hits == 0, 0, betaincinv(hits, misses + 1, _TAIL))
    return low, np.where(misses == 0, 1, betaincinv(hits + 1, misses, 1 - _TAIL))


def effective_size(share: Any, variance: Any, groups: float) -> Any:
    """How many independent rows would estimate `share` with this variance."""
    seen, most_possible = groups**2 * variance, groups * share * (1 - share)
    # The added 1 allows for one group, not yet met, that differs as much as a group can.
    return groups * (most_possible + 1) / (seen + 1)


def _group_sums(values: np.ndarray, groups: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.bincount([numbers.setdefault(group, len(numbers)) for group in groups], values)


def _effective_size(scaled: np.ndarray, groups: Sequence[Hashable]) -> float:
    share = scaled.mean()
    sizes = _group_sums(np.ones_like(scaled), groups)
    count = sizes.sum() ** 2 / (sizes**2).sum()  # Kish's number of equal groups
    variance_of_mean = (_group_sums(scaled - share, groups) ** 2).sum() / len(scaled) ** 2
    return effective_size(share, variance_of_mean, count)


def _sign_flip_test(sums: np.ndarray) -> float:
    sums = sums[sums != 0]
    observed = abs(sums.sum()) - 1e-9
    exact = len(sums) <= _MOST_GROUPS_TO_ENUMERATE
    random = np.random.default_rng(0)
    totals = np.zeros(1 if exact else _RANDOM_FLIPS)
    for amount in sums:
        if exact:
            totals = np.concatenate([totals + amount, totals - amount])
        else:
            totals += amount * (2 * random.integers(2, size=_RANDOM_FLIPS) - 1)
    if not exact:
        totals = np.append(totals, sums.sum())
    return float(np.mean(np.abs(totals) >= observed))
