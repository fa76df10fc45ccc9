"""Cuts a text into a bounded number of sentences, and marks which words are new in it."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from interp.verdicts.claims.sentences import WORD, Layout, clip, plain, sentences_of

MAX_SENTENCES = 24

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


def split_sentences(text: str, given: Container[str] = frozenset()) -> list[Sentence]:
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
    for sentence, layout in sentences_of(text):
        pieces = _PIECE.findall(sentence)
        yield from ((piece, layout) for piece in (pieces[:2] if layout == Layout.CODE else pieces))


def _mark(text: str, given: Container[str]) -> tuple[Mark, ...]:
    marks = [Mark.NONE] * len(text)
    previous = ""
    for match in WORD.finditer(text):
        word, spelling = match.group(), plain(match.group())
        if word[0].isdecimal():
            mark = Mark.GIVEN_NUMBER if spelling in given else Mark.NEW_NUMBER
        elif spelling in given:
            mark = Mark.COPIED if f"{previous} {spelling}" in given else Mark.GIVEN_WORD
        else:
            is_name = word.istitle() and len(word) > 2 and previous
            mark = Mark.NEW_NAME if is_name else Mark.NONE
        previous = spelling
        marks[match.start() : match.end()] = [mark] * len(word)
    return tuple(marks)
