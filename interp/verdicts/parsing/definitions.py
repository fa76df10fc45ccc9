"""Recognises a tool's JSON definition in a reply. Small models copy these from their prompt."""

import re
from typing import Literal

from interp.verdicts.parsing.markers import SPECIAL_TOKEN, THINK_CLOSE
from interp.verdicts.parsing.span import Offered

_STRING = r'(?:[^"\\]|\\.)*+'
_DEFINITION = re.compile(
    rf'[\s\[]*+\{{\s*+"name"\s*+:\s*+"(?P<name>{_STRING})"\s*+,\s*+"description"\s*+:\s*+"{_STRING}'
    r'(?:"\s*+,\s*+"(?:(?P<fragment>required|properties)"|'
    r'(?:parameters|arguments)"\s*+:\s*+\{\s*+"type"\s*+:\s*+"(?P<schema>object)"))?'
)
_NOTHING_SAID = re.compile(rf"(?:\A|{THINK_CLOSE}|{SPECIAL_TOKEN})\s*+(?:```\w*+\s*+)?\Z")
_LOOK_BACK = 64


def opens_reply(text: str, start: int) -> bool:
    """Whether nothing but reasoning or the opening of a code fence comes before a position."""
    return _NOTHING_SAID.search(text, max(0, start - _LOOK_BACK), start) is not None


def read_definition(
    text: str, start: int, end: int, offered: Offered
) -> Literal["quoted", "attempted"] | None:
    """Decide why the JSON from `start` to `end` has the form of a tool's definition.

    A definition that opens the reply is an attempt at a call ("attempted"). The definition of an
    offered tool that follows prose is only being shown ("quoted"). In any other case, and if no
    tools were offered, the result is None.
    """
    definition = _DEFINITION.match(text, start, end)
    if not (offered and definition):
        return None
    if opens_reply(text, start):
        return "attempted" if definition["schema"] or definition["fragment"] else None
    cut_off = definition.end() == len(text)
    return "quoted" if definition["name"] in offered and (definition["schema"] or cut_off) else None
