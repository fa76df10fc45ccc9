"""Writing a value and its interval as text, and reading off its sign."""

from collections.abc import Mapping
from typing import TypeAlias, TypeGuard

from typing_extensions import ReadOnly, TypedDict


class _IntervalKeys(TypedDict, total=False):
    # Read-only keys let a TypedDict with narrower types, such as `Mean`, stand in for this one.
    value: ReadOnly[float | None]
    low: ReadOnly[float | None]
    high: ReadOnly[float | None]


IntervalLike: TypeAlias = _IntervalKeys | Mapping[str, float | None]
"""An `Interval`, `Mean`, `Change` or `Rate`, or any other dict with `value`, `low` and `high`."""


def format_interval(interval: IntervalLike, style: str = ".2f") -> str:
    """Write a value with its interval, such as "0.81 (0.74 to 0.88)", or "n/a" if it is unknown."""
    value, low, high = interval.get("value"), interval.get("low"), interval.get("high")
    if not _is_number(value):
        return "n/a"
    ends = f" ({low:{style}} to {high:{style}})" if _is_number(low) and high is not None else ""
    return f"{value:{style}}{ends}"


def points_text(change: IntervalLike) -> str:
    """Write a difference of two shares in percentage points: "+4.0 points (+1.5 to +6.5)"."""
    value, low, high = change.get("value"), change.get("low"), change.get("high")
    if value is None:
        return "n/a"
    ends = "" if low is None or high is None else f" ({100 * low:+.1f} to {100 * high:+.1f})"
    return f"{100 * value:+.1f} points{ends}"


def sign_of(interval: IntervalLike) -> int:
    """Return 1 if the whole interval is above zero, -1 if it is below zero, and otherwise 0."""
    low, high = interval.get("low"), interval.get("high")
    if not _is_number(low):
        return 0
    return int(low > 0) - int(_is_number(high) and high < 0)


def _is_number(value: float | None) -> TypeGuard[float]:
    return value is not None and value == value  # NaN differs from itself.
