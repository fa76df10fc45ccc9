"""Cuts a text into a bounded number of sentences, and marks which words are new in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

MAX_CHARACTERS = 20_000
MAX_SENTENCES = 24

WORD = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?|[^\W\d_]+")
LIST_MARKER = re.compile(r"^[ \t]*(?:\d{1,2}[.)]|[-*•])[ \t]+", re.MULTILINE)

_BOUNDARY = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DM]r\.)\s+(?=[^a-z\s])|(?<=[。\uff1f])")
_PIECE = re.compile(r"\S.{0,199}(?!\S)|\S{200}")


class Mark(IntEnum):
    """How a word of the reply relates to the conversation. A given word occurs in both."""

    NONE = 0
    GIVEN_WORD = 1
    COPIED = 2
    """A given word that also follows the same word as it does in the conversation."""
    GIVEN_NUMBER = 3
    NEW_NAME = 4
    NEW_NUMBER = 5


class Layout(IntEnum):
    PROSE = 0
    LIST_ITEM = 1
    CODE = 2


class Cues(NamedTuple):
    """Features of a sentence that its own words cannot show, each from 0 to 1."""

    from_statement: float = 0.0
    """The share of its words that are in the request's statements and commands."""
    from_question: float = 0.0
    """The share of its words that are in the request's questions."""
    looping: float = 0.0
    """The share of its three-word runs that occur again in the reply."""
    unfinished: float = 0.0
    """Whether it ends the reply without closing punctuation."""
    after_question: float = 0.0
    """Whether the request has a question."""
    reply_variety: float = 0.0
    """The share of the reply's words that are neither repeated nor from the request."""


@dataclass(frozen=True)
class Sentence:
    """One sentence of a text, with the features that the encoder adds to its tokens."""

    text: str
    layout: Layout
    marks: tuple[Mark, ...]
    """The mark of each character."""
    cues: Cues = field(default_factory=Cues)


def clip(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Shorten a text that is over the limit, by keeping its start and its end."""
    return text if len(text) <= limit else f"{text[: limit // 2]}\n{text[-limit // 2 :]}"


def words_of(text: str) -> frozenset[str]:
    return frozenset(list_words(text))


def phrases_of(text: str) -> frozenset[str]:
    """The words of a text, and each pair of neighbours."""
    words = list_words(text)
    return frozenset([*words, *map(" ".join, pairwise(words))])


def split_sentences(text: str, given: frozenset[str] = frozenset()) -> list[Sentence]:
    """Split a text into distinct sentences, and mark their words against the `given` phrases.

    Of a long text, the first and last sentences are kept, and then those with new numbers or names.
    """
    # A lone surrogate, which JSON allows, would crash the tokenizer.
    readable = clip(text).encode(errors="replace").decode()
    sentences = [
        Sentence(piece, layout, _mark(piece, given))
        for piece, layout in dict.fromkeys(pieces_of(readable))
    ]

    def priority(index: int) -> int:
        if index < MAX_SENTENCES // 3 or index >= len(sentences) - MAX_SENTENCES // 6:
            return len(Mark)
        return max(sentences[index].marks)

    chosen = sorted(range(len(sentences)), key=priority, reverse=True)[:MAX_SENTENCES]
    return [sentences[index] for index in sorted(chosen)]


def pieces_of(text: str) -> Iterator[tuple[str, Layout]]:
    """Yield the sentences of a text with their layout, in pieces of at most 200 characters."""
    for index, part in enumerate(text.split("```")):
        if index % 2:
            for piece in _PIECE.findall(" ".join(part.split()))[:2]:
                yield piece, Layout.CODE
            continue
        for line in part.splitlines():
            layout = Layout.LIST_ITEM if LIST_MARKER.match(line) else Layout.PROSE
            bare = " ".join(LIST_MARKER.sub("", line).replace("**", "").split())
            for sentence in _BOUNDARY.split(bare):
                yield from ((piece, layout) for piece in _PIECE.findall(sentence))


def _mark(text: str, given: frozenset[str]) -> tuple[Mark, ...]:
    marks = [Mark.NONE] * len(text)
    previous = ""
    for match in WORD.finditer(text):
        word, plain = match.group(), _plain(match.group())
        if word[0].isdecimal():
            mark = Mark.GIVEN_NUMBER if plain in given else Mark.NEW_NUMBER
        elif plain in given:
            mark = Mark.COPIED if f"{previous} {plain}" in given else Mark.GIVEN_WORD
        else:
            is_name = word.istitle() and len(word) > 2 and previous
            mark = Mark.NEW_NAME if is_name else Mark.NONE
        previous = plain
        marks[match.start() : match.end()] = [mark] * len(word)
    return tuple(marks)


def list_words(text: str) -> list[str]:
    return [_plain(word) for word in WORD.findall(text)]


def _plain(word: str) -> str:
    """One spelling for "1,500.00" and "1500", and for "Oslo" and "oslo"."""
    if not word[0].isdecimal():
        return word.casefold()
    digits = word.replace(",", "")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits).lstrip("0") or "0"
