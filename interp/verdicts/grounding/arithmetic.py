"""Decides whether a number can be worked out from those in a conversation, as a bill can."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, combinations

from interp.verdicts.grounding.numbers import spelled_numbers

_NUMBER = r"(\d{1,12}(?:,\d{3}){0,4}(?:\.\d{1,6})?)"
# A number that is no part of an id, a date or a time.
_QUANTITY = re.compile(rf"(?<![\w.,/])(?<!\w-)(?<!\d:){_NUMBER}(?![\w/]|[-:.,]\d)")
# A price, or a number that is a value in JSON.
_AMOUNT = re.compile(rf"""(?:[$€£¥] ?|["']: ?-?){_NUMBER}(?!\w)""")
_FIELD = re.compile(rf"""["'](\w{{1,40}})["']: ?["']?[-$€£¥]{{0,2}}{_NUMBER}(?!\w)""")
_PRICE = re.compile(rf"[$€£¥] ?{_NUMBER}(?!\w)")
_PERCENTAGE = re.compile(r"(?<![\d.])(\d\d?(?:\.\d{1,3})?) ?(?:%|per ?cent)")
_TWO = re.compile(
    r"\b(?:me and (?:my|a)|and (?:i|me|myself)|both|twice|double|couple|pair|round.trip)\b"
)
_RATE = re.compile(r"(?<![a-z])(?:each|per|apiece|unit.price)(?![a-z])")
_MOST_OPERANDS = 12
"""Arithmetic on more numbers than this would explain nearly any value."""
_NEAREST_OPERANDS = 4
_RECENT_CHARACTERS = 20_000
_LONGEST_BILL = 20
_LARGEST_COUNT = 30
_UNSTATED_COUNTS = range(2, 7)
"""What a price for each may be multiplied by, since the things may be listed and not counted."""
_HALF_A_CENT = 0.00501


class Arithmetic:
    """The results of short calculations on the numbers in a lower-case text.

    A calculation takes one number or the sum or difference of two. It may multiply that by a count
    or apply a percentage, and may then add or subtract one more number.

    Attributes:
        is_partial: Whether the text has too many numbers for that. Only the sums and differences of
            two of the latest are tried then.
    """

    def __init__(self, text: str) -> None:
        operands = quantities = _latest_first(_QUANTITY.findall(text))
        if len(operands) > _MOST_OPERANDS:
            operands = _latest_first(_AMOUNT.findall(text)) or operands
        self.is_partial = len(operands) > _MOST_OPERANDS
        self._operands = operands[:_MOST_OPERANDS]
        self._factors = {1.0} if self.is_partial else _factors(text, quantities)
        self._recent = text[-_RECENT_CHARACTERS:]

    def gives(self, value: float) -> bool:
        """Whether a calculation that uses no number twice gives the value, to the nearest cent."""
        terms = [(n, {n}) for n in self._operands]
        for low, high in combinations(sorted(self._operands), 2):
            terms += (low + high, {low, high}), (high - low, {low, high})
        if self.is_partial:
            return _is_among(value, sorted(term for term, _ in terms))
        for term, used in terms:
            last_steps = sorted([0.0, *(n for n in self._operands if n not in used)])
            if any(_is_among(abs(value - term * factor), last_steps) for factor in self._factors):
                return True
        return False

    def may_give(self, value: float) -> bool:
        """Whether the value looks like a bill, in a text with too many numbers to be sure.

        A bill adds up neighbouring prices, or a column of a result. It may instead multiply one
        of the latest amounts, or two of the very latest, by a count or a percentage.
        """
        text = self._recent
        factors = _factors(text, ()) | {float(count) for count in _UNSTATED_COUNTS}
        nearest = self._operands[:_NEAREST_OPERANDS]
        terms = [*self._operands, *(a + b for a, b in combinations(nearest, 2))]
        terms += (abs(a - b) for a, b in combinations(nearest, 2))
        bills = [*_bills(text), *(term * factor for term in terms for factor in factors)]
        return _is_among(value, sorted(bills))


def _bills(text: str) -> Iterator[float]:
    """Yield the sums of the latest prices in prose, and of the latest rows of each column."""
    columns = defaultdict(list, {"": _numbers(_PRICE.findall(text))})
    for key, digits in _FIELD.findall(text):
        columns[key] += _numbers([digits])
    counts = next((columns[key] for key in ("quantity", "qty", "count") if key in columns), [])
    for column in columns.values():
        latest = column[::-1][:_LONGEST_BILL]
        yield from accumulate(latest)
        yield from accumulate(n * count for n, count in zip(latest, counts[::-1], strict=False))


def _numbers(written: Iterable[str]) -> list[float]:
    return [float(digits.replace(",", "")) for digits in written]


def _latest_first(written: Iterable[str]) -> list[float]:
    return [number for number in dict.fromkeys(reversed(_numbers(written))) if number]


def _factors(text: str, quantities: Iterable[float]) -> set[float]:
    counts = {
        n for n in (*quantities, *spelled_numbers(text)) if 2 <= n <= _LARGEST_COUNT and n == int(n)
    }
    if _TWO.search(text):
        counts.add(2)
    if _RATE.search(text):
        counts.update(_UNSTATED_COUNTS)
    shares = [n / 100 for n in _latest_first(_PERCENTAGE.findall(text))[:_MOST_OPERANDS]]
    return {1.0, *counts, *(factor for s in shares for factor in (s, 1 + s, 1 - s))}


def _is_among(value: float, ordered: list[float]) -> bool:
    index = bisect_left(ordered, value - _HALF_A_CENT)
    return index < len(ordered) and ordered[index] <= value + _HALF_A_CENT
