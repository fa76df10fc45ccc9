"""A value with its interval, as text and as a sign."""

from collections.abc import Mapping
from typing import Any


def format_interval(band: Mapping[str, Any], style: str = ".2f") -> str:
    value, low, high = (band.get(key) for key in ("value", "low", "high"))
    if not _is_number(value):
        return "n/a"
    interval = f" ({low:{style}} to {high:{style}})" if _is_number(low) else ""
    return f"{value:{style}}{interval}"


def points_text(change: Mapping[str, Any]) -> str:
    """A difference between two shares."""
    value, low, high = (f"{100 * change[key]:+.1f}" for key in ("value", "low", "high"))
    return f"{value} points ({low} to {high})"


def sign_of(band: Mapping[str, Any]) -> int:
    """1 or -1 if the interval excludes zero, and otherwise 0."""
    return int(band["low"] > 0) - int(band["high"] < 0) if _is_number(band["low"]) else 0


def _is_number(value: Any) -> bool:
    return value is not None and value == value
