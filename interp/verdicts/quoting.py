"""Writes names and values for the reasons of a verdict."""

import json
from collections.abc import Iterable
from typing import Any

_LONGEST = 80


def quote(value: Any) -> str:
    """A value as JSON on one line, cut short if it is long."""
    return shorten(json.dumps(value, ensure_ascii=False, default=str))


def shorten(text: str, longest: int = _LONGEST) -> str:
    # A lone surrogate, which JSON allows, could not be printed.
    text = text if len(text) <= longest else f"{text[: longest - 3]}..."
    return text.encode(errors="replace").decode()


def path_of(steps: Iterable[str | int]) -> str:
    """The place of a value among a call's arguments, such as `flights[0].date`."""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return shorten(path.removeprefix("."))
