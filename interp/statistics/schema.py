"""Estimates as results hold them. JSON has no NaN, so a number that could not be had is None."""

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


class IntervalLists(TypedDict):
    """One value and interval for each layer."""

    value: list[float | None]
    low: list[float | None]
    high: list[float | None]
