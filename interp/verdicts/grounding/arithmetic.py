"""Decides whether a number can be worked out from those in a conversation, as a bill can."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import combinations

from interp.verdicts.grounding.numbers import spelled_numbers

_NUMBER = r"(\d{1,12}(?:,\d{3}){0,4}(?:\.\d{1,6})?)"
# A number that is no part of an id, a date or a time.
_QUANTITY = re.compile(rf"(?<![\w.,/])(?<!\w-)(?<!\d:){_NUMBER}(?![\w/]|[-:.,]\d)")
# A price, or a number that is a value in JSON.
_AMOUNT = re.compile(rf"""(?:[$€£¥] ?|["']: ?-?){_NUMBER}(?!\w)""")
_PERCENTAGE = re.compile(r"(?<![\d.])(\d\d?(?:\.\d{1,3})?) ?(?:%|per ?cent)")
_TWO = re.compile(
    r"\b(?:me and (?:my|a)|and (?:i|me|myself)|both|twice|double|couple|pair|round.trip)\b"
)
_RATE = re.compile(r"(?<![a-z])(?:each|per|apiece|unit.price)(?![a-z])")
_MOST_OPERANDS = 12
"""Arithmetic on more numbers than this would explain nearly any value."""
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


def _latest_first(written: Iterable[str]) -> list[float]:
    numbers = [float(digits.replace(",", "")) for digits in written]
    return [number for number in dict.fromkeys(reversed(numbers)) if number]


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
