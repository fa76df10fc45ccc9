"""Reads the dates in a text, whether their months are written as names or as numbers."""

import re
from collections.abc import Iterator

_AFTER_PREPOSITION = "|".join(
    rf"(?<=\b{word}\s)"
    for word in ("in", "of", "for", "from", "until", "since", "during", "next", "last", "early")
)
_MAY_FOLLOW_A_MONTH = r"(?:and|or|to|through|until|the|at|in|for|from|is|was|first|second|\w+th)\b"
# The verb "may" is followed by another word, and follows no preposition.
_MAY = rf"(?:{_AFTER_PREPOSITION})may|may(?!\s(?!{_MAY_FOLLOW_A_MONTH})[a-z])"

MONTH = (
    r"\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|june?|july?|aug(?:ust)?"
    rf"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|(?=may)(?:{_MAY}))\b"
)
"""A pattern for the name of a month, in lower case."""

Date = tuple[int, int]
"""A month and a day."""

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = re.compile(MONTH)
_YEAR_FIRST = re.compile(r"(?<!\d)[12]\d{3}(?:[-/.](\d\d?)[-/.](\d\d?)|([01]\d)([0-3]\d))(?!\d)")
_EITHER_ORDER = re.compile(r"(?<![\d/.-])(\d\d?)(?:/(\d\d?)|[-.](\d\d?)[-.]\d\d(?:\d\d)?)(?!\d)")
_DAY_AFTER = re.compile(r"\.?[ -](?:the )?([0-3]?\d)(?![\d:])")
_DAY_BEFORE = re.compile(r"(?<![\d:])([0-3]?\d)(?:st|nd|rd|th|\.)?[ -](?:of )?$")


def month_of(word: str) -> int | None:
    """The number of the month that a word names, or None if it names none."""
    return _MONTHS.index(word[:3].lower()) + 1 if _NAME.fullmatch(word.lower()) else None


def read_dates(text: str) -> set[Date]:
    """The dates in a lower-case text. One such as 3/4/2031 is read in both orders."""
    return {(month, day) for month, day in _pairs(text) if 1 <= month <= 12 and 1 <= day <= 31}


def _pairs(text: str) -> Iterator[Date]:
    for groups in _YEAR_FIRST.findall(text):
        month, day = map(int, filter(None, groups))
        yield month, day
    for groups in _EITHER_ORDER.findall(text):
        first, second = map(int, filter(None, groups))
        yield from ((first, second), (second, first))
    for name in _NAME.finditer(text):
        after = _DAY_AFTER.match(text, name.end())
        before = _DAY_BEFORE.search(text, max(0, name.start() - 8), name.start())
        yield from ((month_of(name[0]) or 0, int(day[1])) for day in (after, before) if day)
