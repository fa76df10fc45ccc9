"""Checks whether each value in a reply is given in the conversation, or follows from what is."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, permutations

from interp.verdicts.claims.evidence import Evidence
from interp.verdicts.claims.quantities import Value
from interp.verdicts.claims.statements import Statement

# The sign or word of a unit, and the scale and offset by which a number is converted to or from it.
_CONVERSIONS: dict[str, list[tuple[float, float]]] = {
    r"%|percent|[$€£]|cents?\b": [(100, 0)],
    r"°|degrees": [(1.8, 32), (1, 273.15)],
    r"hour|minute|second|\d ?(?:h|hrs?|mins?|m?s)\b": [(60, 0), (3600, 0), (1e3, 0)],
    r"days?\b|week": [(24, 0), (7, 0)],
    r"mile|mph|km|kilo|met(?:er|re)": [(1.609, 0), (1e3, 0), (3.6, 0)],
    r"pound|lbs?\b|kg\b|gram": [(2.205, 0), (1e3, 0)],
    r"[kmgt]i?b\b|byte": [(base**power, 0) for base in (1e3, 1024) for power in (1, 2, 3)],
}
_SOUNDS_COMPUTED = re.compile(
    r"""\b(?:total\w*|sum|together|combined|overall|difference|remain\w*|left|balance|refund\w*
      |sav(?:e|ed|ings?)|additional|extra|more|less|back|comes?\ to|average|charged?|due
      |duration|layover|for\ (?:all|both|two|three|four|five|\d))\b | [=\u00d7\u2248+]""",
    re.IGNORECASE | re.VERBOSE,
)
_FEW_AMOUNTS = 12
"""Sums and products of more numbers than this would explain nearly any value."""
_MOST_OPERANDS = 24
_MOST_COPIES = 9
"""A sum may be multiplied by a count up to this, as a fare is by the number of passengers."""


class ValueCheck:
    """The check of one reply's values."""

    def __init__(self, statements: Sequence[Statement], evidence: Evidence) -> None:
        self._stated = [
            (statement, value) for statement in statements for value in statement.values
        ]
        self._evidence = evidence

    def unsupported(self) -> Iterator[tuple[Statement, Value]]:
        """Yield each value that nothing backs, with its sentence."""
        given = {value for statement, value in self._stated if self._is_given(value, statement)}
        operands = [value for _, value in self._stated if value in given]
        others = [(statement, value) for statement, value in self._stated if value not in given]
        for statement, value in others[:_MOST_OPERANDS]:
            if not (value.is_amount and self._is_derived(value, statement, operands)):
                yield statement, value
            operands.append(value)

    def _is_given(self, value: Value, statement: Statement) -> bool:
        """Whether the conversation has the value, perhaps rounded or in another unit."""
        everyone, number = self._evidence.everyone, value.number
        if value.kind in ("code", "file"):
            parts = re.findall(r"[^\W_]+", value.text.lower())
            return any(
                all(any(part in facts.tokens for facts in everyone) for part in spelling)
                for spelling in (parts, ["".join(parts)])
            )
        if not value.is_amount and self._evidence.has_relative_dates:
            return True
        if value.kind == "time":
            is_bare_hour = (number / 60 or 12) in self._evidence.user.numbers
            return is_bare_hour or any(number in facts.times for facts in everyone)
        if not number or any(number in facts.numbers for facts in everyone):
            return True
        if value.kind == "day":
            # "Tomorrow" and an overnight journey both move a date by one day.
            return any(facts.days & {number - 1, number + 1} for facts in everyone)
        if value.kind == "number" and (
            number in self._lengths or any(number in facts.code_numbers for facts in everyone)
        ):
            return True
        return _is_among(value, self._amounts) or self._is_converted(value, statement)

    def _is_converted(self, value: Value, statement: Statement) -> bool:
        converted = (
            abs(result)
            for unit, conversions in _CONVERSIONS.items()
            if re.search(unit, statement.text, re.IGNORECASE)
            for scale, offset in conversions
            for number in self._amounts
            for result in (number * scale + offset, (number - offset) / scale)
        )
        # Among many amounts of money, one is bound to be roughly a hundred times any other.
        is_rough = value.kind == "money" and len(self._amounts) > _FEW_AMOUNTS
        return _is_among(replace(value, slack=1e-6) if is_rough else value, converted)

    def _is_derived(self, value: Value, statement: Statement, operands: list[Value]) -> bool:
        """Whether arithmetic on the numbers at hand gives the value."""
        evidence = self._evidence
        totals = {total for run in evidence.runs for total in run.subtotals}
        rates = [rate for rate, words in evidence.rates.items() if words & statement.stems]
        fees = {rate * count for rate in rates for count in range(_MOST_COPIES + 1)}
        if _is_among(value, totals) or (value.kind == "money" and _is_among(value, fees)):
            return True
        totals.update(n for run in evidence.runs for table in run.tables for n in table.totals)
        at_hand = [*(value for turn in evidence.recent_values for value in turn), *operands]
        is_computed = _SOUNDS_COMPUTED.search(statement.text)
        if len(self._amounts) <= (_FEW_AMOUNTS if is_computed else _FEW_AMOUNTS // 2):
            terms = [*self._amounts, *(v.number for v in reversed(at_hand) if v.is_amount)]
        elif is_computed:
            terms = [v.number for v in reversed(at_hand) if v.kind == value.kind]
        else:
            return False
        terms = list(dict.fromkeys(terms))[:_MOST_OPERANDS]
        counts = {1, *self._lengths, *(v.number for v in operands if v.kind == "number")}
        counts = {count for count in counts if 1 <= count <= _MOST_COPIES}
        sums = {*terms, *totals, *_sums(terms)}
        candidates = [
            *(total * count for total in sums for count in counts),
            *(total / count for total in {*terms, *totals} for count in counts),
            *_products(terms[:_FEW_AMOUNTS], percentages="%" in statement.text),
            *(_durations(operands) if value.kind == "number" else ()),
        ]
        return _is_among(value, candidates)

    @cached_property
    def _amounts(self) -> set[float]:
        return {amount for run in self._evidence.runs for amount in run.amounts}

    @cached_property
    def _lengths(self) -> set[float]:
        """How many rows or lines each result has."""
        runs = self._evidence.runs
        rows = {table.length for run in runs for table in run.tables}
        return {*rows, *(run.result.strip().count("\n") + 1 for run in runs)}


def _sums(terms: Sequence[float]) -> Iterator[float]:
    """Yield the total, and what adding and subtracting two or three of the terms gives."""
    yield sum(terms)
    for low, high in combinations(sorted(terms), 2):
        yield from (high + low, high - low)
    for low, middle, high in combinations(sorted(terms[:_FEW_AMOUNTS]), 3):
        yield from (high + middle + low, abs(high - middle - low))


def _products(terms: Sequence[float], *, percentages: bool) -> Iterator[float]:
    for low, high in combinations(sorted(term for term in terms if term), 2):
        yield low * high
        if percentages:
            share = low * high / 100
            yield from (share, high + share, high - share)
            yield from (100 * low / high, 100 * (high - low) / low, 100 * (high - low) / high)


def _durations(values: Sequence[Value]) -> Iterator[float]:
    """Yield the hours and the minutes between any two of the last few times."""
    times = [value.number for value in values if value.kind == "time"][-_MOST_OPERANDS:]
    for start, end in permutations(times, 2):
        minutes = (end - start) % 720
        yield from (minutes, minutes / 60, *divmod(minutes, 60))


def _is_among(value: Value, candidates: Iterable[float]) -> bool:
    return any(abs(candidate - value.number) <= value.slack for candidate in candidates)
