"""Reads Harmony whose special tokens a server has stripped, so that its headers run together.

An example is `analysisI need the tool.assistantcommentary to=functions.f json{"a": 1}`.
"""

import re

from interp.verdicts.parsing.markers import broken_span
from interp.verdicts.parsing.span import NAME, Offered, Span
from interp.verdicts.parsing.tagged import read_arguments

_CHANNEL = "(?:analysis|commentary)"
_LATER_HEADER = rf"assistant(?:final|{_CHANNEL}|(?= to=functions\.))"

HEADER = (
    rf"{_LATER_HEADER}|{_CHANNEL}(?= to=functions\.)|\A(?:{_CHANNEL}(?! )|final(?=[A-Z])"
    r"|to(?==functions\.))"
)

_NEXT_HEADER = re.compile(_LATER_HEADER)
_RECIPIENT = re.compile(
    rf"(?: ?to)?=functions\.(?P<name>{NAME})(?: ?(?:{_CHANNEL}|json|code|<\|\w{{1,12}}\|>)){{0,4}}"
)
_GLUED_TO_THE_NAME = re.compile(rf"{_CHANNEL}?(?:json)?\Z")


def read_header(text: str, marker: re.Match[str], offered: Offered) -> Span | None:
    if recipient := _RECIPIENT.match(text, marker.end()):
        name = recipient["name"]
        if name not in offered:
            name = _without_glued_words(name)
        if not text[recipient.end() : recipient.end() + 8].lstrip().startswith("{"):
            return broken_span(text, marker.start(), recipient.end(), name)
        return read_arguments(text, marker.start(), recipient.end(), name, offered)
    following = _NEXT_HEADER.search(text, marker.end())
    runs_on = text[marker.end() : marker.end() + 1].isupper()
    if not (marker[0].startswith("assistant") or following or runs_on):
        return None  # An answer may begin with the word "analysis".
    if not marker[0].endswith("analysis"):
        return Span(marker.end(), text="\n")
    end = following.start() if following else len(text)
    return Span(end, reasoning=text[marker.end() : end], unfinished=following is None)


def _without_glued_words(name: str) -> str:
    """Take the channel and the content type off a name, but leave one such as `parse_json`."""
    stem = _GLUED_TO_THE_NAME.sub("", name)
    return stem if stem[-1:].isalnum() else name
