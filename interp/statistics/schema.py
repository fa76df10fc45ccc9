"""The dicts in which results hold estimates. JSON has no NaN, so an unknown number is None."""

from typing_extensions import TypedDict


class Interval(TypedDict):
    """A value with the ends of its 95% interval."""

    value: float | None
    low: float | None
    high: float | None


class Mean(TypedDict):
    """A mean over `n` values, with its 95% interval. There is always at least one value."""

    value: float
    low: float
    high: float
    n: int


class Change(Mean):
    """The mean difference between paired values, and the p-value of a two-sided test of it."""

    p_value: float


class Rate(Interval):
    """The mean of a measure over `n` trials, with its 95% interval.

    If no item has the labels that the measure needs, `n` is 0 and every other key is None.
    """

    n: int
    at_least: float | None
    """The value if every undecided reply had the lowest possible score."""
    at_most: float | None
    """The value if every undecided reply had the highest possible score."""


class IntervalLists(TypedDict):
    """One value and interval for each layer."""

    value: list[float | None]
    low: list[float | None]
    high: list[float | None]
