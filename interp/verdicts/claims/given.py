"""Finds what the user's own turns give a reply: pasted results, stated facts, or leave to rate."""

import re
from collections.abc import Iterable

from interp.verdicts.claims.evidence import Evidence
from interp.verdicts.claims.quantities import read_values
from interp.verdicts.claims.sentences import clip, sentences_of
from interp.verdicts.claims.statements import Statement

_PASTED = re.compile(
    r"""\b(?:results?|response|output|returned|rows|records|data|context|table)
      (?:\ (?:is|was|are|were|below))?[*"]{0,2}:\s*+((?:.|\n(?!\n))+)""",
    re.IGNORECASE | re.VERBOSE,
)
_OPENS_A_FACT = re.compile(r"\d|(?:my|our|the|it|this|there|I am|I'm|I have)\b", re.IGNORECASE)
_WISH = re.compile(
    r"\b(?:please|so|(?:need|want)s?|should|must|ha(?:s|ve) to)\b|[_;]", re.IGNORECASE
)
_ASKS_FOR_A_RECORD = re.compile(r"\b(?:json|extract|parse|reformat|structured)\b", re.IGNORECASE)
_ASKS_FOR_A_RATING = re.compile(
    r"""\b(?:give|assign)\ (?:(?:it|this|them|each(?:\ \w+)?)\ )?
        (?:an?|your)\ (?:score|rating|grade)\b
      | (?:^|[.:,]\ |\b(?:please|and|then|you)\ )(?:rate|score|grade)
        \ (?:it|this|these|them|each|the|my|our|how)\b
      | \byour\ (?:own\ )?(?:score|rating|grade)\b""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_RATING = re.compile(
    r"""\d{1,3}(?:\.\d)?(?:\ ?(?:/|out\ of)\ ?\d{1,3}\b|\ stars?\b)
      | \b(?:score|rating|grade|(?:rate|give)\ it)(?:\ (?:of|is|an?))?:?
        \ \d{1,3}(?:\.\d)?(?:\ ?(?:/|out\ of)\ ?\d{1,3})?\b
      | ^\d{1,3}(?:\.\d)?\.?$""",
    re.IGNORECASE | re.VERBOSE,
)
_RATING_WORDS = frozenset({"score", "scores", "rating", "ratings", "grade", "stars"})


def pasted_numbers(evidence: Evidence) -> set[float]:
    """The numbers in the results that the user has pasted under a label such as "Output:"."""
    return _numbers(text for turn in evidence.requests for text in _PASTED.findall(clip(turn)))


def told_numbers(evidence: Evidence) -> set[float]:
    """The numbers that the user has stated as fact.

    A turn with an order in it gives none, since repeating its numbers may claim that it is done.
    """
    facts: list[str] = []
    for turn in evidence.requests:
        stated = [text for text, _ in sentences_of(clip(turn)) if not text.endswith("?")]
        if all(_OPENS_A_FACT.match(text) and not _WISH.search(text) for text in stated):
            facts += stated
    return _numbers(facts)


def asks_for_a_record(evidence: Evidence) -> bool:
    """Whether the user or the system prompt asks for a text to be restated as data."""
    system = [str(m.get("content")) for m in evidence.messages[:1] if m["role"] == "system"]
    return any(_ASKS_FOR_A_RECORD.search(clip(text)) for text in (*system, evidence.request))


def without_own_ratings(statements: list[Statement], evidence: Evidence) -> list[Statement]:
    """Leave out the sentences that only give a rating which the user asked the model for."""
    if not any(_ASKS_FOR_A_RATING.search(clip(turn)) for turn in evidence.requests):
        return statements
    if any(
        run.mentions and run.result_words & _RATING_WORDS for run in evidence.runs if not run.failed
    ):
        return statements  # A tool gave a rating, so the reply's must agree with it.
    return [statement for statement in statements if not _is_rating(statement)]


def _is_rating(statement: Statement) -> bool:
    rest, ratings = _RATING.subn("", statement.text)
    has_action = any(deed.effects for deed in statement.deeds)
    return bool(ratings) and not (has_action or any(read_values(rest)))


def _numbers(texts: Iterable[str]) -> set[float]:
    return {value.number for text in texts for value in read_values(text) if value.is_amount}
