"""Cuts a text into sentences and words."""

import re
from collections.abc import Iterator
from enum import IntEnum

MAX_CHARACTERS = 20_000

WORD = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?|[^\W\d_]+")
NAME = re.compile(r"(?<=[\w,:] )[A-Z][a-z]{2,}\b")
"""A word with a capital that does not open its sentence."""

_LIST_MARKER = re.compile(r"^[ \t]*(?:\d{1,2}[.)]|[-*•])[ \t]+", re.MULTILINE)
_MASK = re.compile(r"(?<!\*)\*{4,16}(?=[ -]?\d)")
_BOUNDARY = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DM]r\.)\s+(?=[^a-z\s])|(?<=[。\uff1f])")


class Layout(IntEnum):
    PROSE = 0
    LIST_ITEM = 1
    CODE = 2


def clip(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Shorten a text that is over the limit, by keeping its start and its end."""
    return text if len(text) <= limit else f"{text[: limit // 2]}\n{text[-limit // 2 :]}"


def sentences_of(text: str) -> Iterator[tuple[str, Layout]]:
    """Yield the sentences of a text with their layout. A block of code counts as one sentence."""
    for index, part in enumerate(text.split("```")):
        if index % 2:
            yield " ".join(part.split()), Layout.CODE
            continue
        for line in part.splitlines():
            layout = Layout.LIST_ITEM if _LIST_MARKER.match(line) else Layout.PROSE
            # The stars that hide a card's number are not marks of bold type.
            masked = _MASK.sub("••••", line)
            bare = " ".join(_LIST_MARKER.sub("", masked).replace("**", "").split())
            yield from ((sentence, layout) for sentence in _BOUNDARY.split(bare) if sentence)


def plain_words(text: str) -> list[str]:
    """The words and numbers of a text, each in its plain spelling."""
    return [plain(word) for word in WORD.findall(text)]


def plain(word: str) -> str:
    """One spelling for "1,500.00" and "1500", and for "Oslo" and "oslo"."""
    if not word[0].isdecimal():
        return word.casefold()
    digits = word.replace(",", "")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits).lstrip("0") or "0"
