"""What the readers of the formats share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from interp.tasks import Call, Tool

NAME = r"[^\W\d][\w.\-]{0,127}+"
"""A tool's name, as it may be written without quotes."""

Offered = Mapping[str, Tool]

_QUOTED_NAME = re.compile(
    r"""\b(?:name|tool|tool_name|function|function_name)["']?\s*+:\s*+["']([^"'\n]{1,128})["']"""
)


@dataclass(frozen=True)
class BrokenCall:
    """An attempt at a call that no server could run."""

    raw: str
    name: str | None = None
    """The tool it aims at, where that much can be read."""
    open_ended: bool = False
    """It runs to the end of the reply, so more tokens might have completed it."""


Attempt = Call | BrokenCall


@dataclass(frozen=True)
class Span:
    """What a reader made of the reply from its marker up to `end`."""

    end: int
    attempts: tuple[Attempt, ...] = ()
    text: str = ""
    reasoning: str = ""
    unfinished: bool = False
    tool_response: bool = False


def quoted_name(raw: str) -> str | None:
    """The tool named in something like a JSON call. A placeholder such as <name> is none."""
    match = _QUOTED_NAME.search(raw)
    return match[1] if match and not match[1].startswith("<") else None
