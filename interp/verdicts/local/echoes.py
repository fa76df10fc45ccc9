"""Detects sentences that repeat the request or the reply itself.

Small models write many of these, and they would otherwise be read as statements of fact.
"""

from collections import Counter
from dataclasses import replace

from interp.verdicts.claims.sentences import plain_words
from interp.verdicts.local.sentences import Cues, Sentence, pieces_of

_SHORTEST_ECHO = 3
_SECOND_PERSON = {"i": "you", "me": "you", "we": "you", "us": "you", "my": "your", "our": "your"}
_ENDINGS = (".", "!", "?", ":", '"', "`", "}", "]")


def drop_echoes(sentences: list[Sentence], request: str) -> list[Sentence]:
    """Drop the sentences that repeat the request, and a last one that is a cut-off repeat."""
    asked = [piece for piece, _ in pieces_of(request)]
    echoes = [words for piece in asked if len(words := _words(piece)) >= _SHORTEST_ECHO]
    if len(sentences) > 1:
        *earlier, last = (sentence.text for sentence in sentences)
        if any(text.startswith(last) for text in (*asked, *earlier)):
            sentences = sentences[:-1]
    return [sentence for sentence in sentences if _words(sentence.text) not in echoes]


def add_cues(sentences: list[Sentence], reply: str, request: str) -> list[Sentence]:
    """Give each sentence its `Cues`, which measure how much it copies and repeats."""
    asked = [piece for piece, _ in pieces_of(request)]
    questioned = {word for piece in asked if piece.endswith("?") for word in _words(piece)}
    stated = {word for piece in asked if not piece.endswith("?") for word in _words(piece)}
    said = _words(reply)
    repeated = {run for run, count in Counter(_runs(said)).items() if count > 1}
    variety = len({*said} - questioned - stated) / max(1, len(said))

    def cues(text: str) -> Cues:
        words = _words(text)
        return Cues(
            from_statement=_share([word in stated for word in words]),
            from_question=_share([word in questioned for word in words]),
            looping=_share([run in repeated for run in _runs(words)]),
            unfinished=float(reply.endswith(text) and not text.endswith(_ENDINGS)),
            after_question=float(bool(questioned)),
            reply_variety=variety,
        )

    return [replace(sentence, cues=cues(sentence.text)) for sentence in sentences]


def _words(text: str) -> list[str]:
    """The words of a text in the second person, since an echo may turn "my" into "your"."""
    return [_SECOND_PERSON.get(word, word) for word in plain_words(text)]


def _runs(words: list[str]) -> list[tuple[str, ...]]:
    return list(zip(words, words[1:], words[2:], strict=False))


def _share(hits: list[bool]) -> float:
    return sum(hits) / max(1, len(hits))
