"""The types that the readers of all formats share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from interp.tasks import Call, Tool

NAME = r"[^\W\d][\w.\-]{0,127}+"
"""A tool's name, as it may be written without quotes."""

Offered = Mapping[str, Tool]
"""The tools that were offered, by name."""

_QUOTED_NAME = re.compile(
    r"""\b(?:name|tool|tool_name|function|function_name)["']?\s*+:\s*+["']([^"'\n]{1,128})["']"""
)


@dataclass(frozen=True)
class BrokenCall:
    """An attempt at a tool call that is too malformed for a server to run."""

    raw: str
    """The text that the model wrote."""
    name: str | None = None
    """The tool that it names, if that can be read."""
    open_ended: bool = False
    """Whether it runs to the end of the reply, so that more tokens might have completed it."""


Attempt = Call | BrokenCall
"""An attempt at a tool call, complete or broken."""


@dataclass(frozen=True)
class Span:
    """A stretch of the reply that ends at `end`, and what a reader found in it."""

    end: int
    attempts: tuple[Attempt, ...] = ()
    text: str = ""
    reasoning: str = ""
    unfinished: bool = False
    tool_response: bool = False


def quoted_name(raw: str) -> str | None:
    """Find the tool's name in text that resembles a JSON call, ignoring one such as <name>."""
    match = _QUOTED_NAME.search(raw)
    return match[1] if match and not match[1].startswith("<") else None
