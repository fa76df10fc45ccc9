"""95% intervals and paired tests for bounded values that come in correlated groups.

The paired test does not use `scipy.stats.permutation_test`, which draws other permutations and so
would not reproduce the p-values of stored results.
"""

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
    """The mean of `n` values, with the ends of its 95% interval."""

    value: float
    low: float
    high: float
    n: int

    def to_json(self) -> Mean:
        return {"value": self.value, "low": self.low, "high": self.high, "n": self.n}


@dataclass(frozen=True)
class Difference(Estimate):
    """The mean of `n` paired differences, with the p-value of a two-sided test against zero."""

    p_value: float

    def to_json(self) -> Change:
        return {**super().to_json(), "p_value": self.p_value}


def estimate_mean(
    values: ArrayLike, groups: Sequence[Hashable], *, bounds: tuple[float, float] = (0, 1)
) -> Estimate:
    """Estimate the mean of bounded values, with a 95% interval that allows for their groups.

    The interval is a Clopper-Pearson interval on an effective sample size. That size is the number
    of groups if each group's values are all at one bound, and it is larger the more the groups'
    means agree. Unlike a bootstrap interval, this one does not collapse at 0%, at 100% or when
    there are few groups.

    Args:
        values: The values. For a rate, they are zeros and ones.
        groups: The group of each value. Values in one group may be correlated.
        bounds: The lowest and the highest value that is possible.

    Returns:
        The mean as `value`, its interval as `low` and `high`, and the number of values as `n`.

    Raises:
        ValueError: If there are no values, or one is outside `bounds`.

    Example:
        ```python
        rate = interp.statistics.estimate_mean([1, 0, 1, 1], ["a", "a", "b", "c"])
        print(rate.value, rate.low, rate.high)
        ```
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
    """Estimate the mean change between paired values, and test whether it differs from zero.

    The test is a two-sided permutation test that swaps `before` and `after` for a whole group at a
    time. It is exact if at most 14 groups changed, and otherwise draws 10,000 swaps from a fixed
    seed.

    Args:
        before: The first value of each pair.
        after: The second value of each pair.
        groups: The group of each pair.
        bounds: The lowest and the highest value that is possible on either side.

    Returns:
        The mean of `after - before` as `value`, with `low`, `high`, `n` and `p_value`.

    Raises:
        ValueError: If there are no pairs, or a change is larger than `bounds` allows.

    Example:
        ```python
        change = interp.statistics.compare_paired([0, 0, 1], [1, 1, 1], ["a", "b", "c"])
        print(change.value, change.p_value)
        ```
    """
    changes = np.asarray(after, dtype=float) - np.asarray(before, dtype=float)
    span = bounds[1] - bounds[0]
    mean = estimate_mean(changes, groups, bounds=(-span, span))
    return Difference(**vars(mean), p_value=_sign_flip_test(_group_sums(changes, groups)))


def share_interval(share: Any, size: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the 95% Clopper-Pearson interval of a share. `size` need not be a whole number."""
    hits, misses = share * size, (1 - share) * size
    low = np.where(hits == 0, 0, betaincinv(hits, misses + 1, _TAIL))
    return low, np.where(misses == 0, 1, betaincinv(hits + 1, misses, 1 - _TAIL))


def effective_size(share: Any, variance: Any, groups: float) -> Any:
    """Return about how many independent values would estimate `share` with this variance."""
    seen, most_possible = groups**2 * variance, groups * share * (1 - share)
    # The added 1 allows for one unseen group that differs as much as a group can.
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
