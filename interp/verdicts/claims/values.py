"""Checks whether each value in a reply is given in the conversation, or follows from what is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from interp.verdicts.claims.derivations import FEW_AMOUNTS, MOST_OPERANDS, Derivations, is_among
from interp.verdicts.claims.evidence import Evidence
from interp.verdicts.claims.quantities import Value
from interp.verdicts.claims.statements import Statement
from interp.verdicts.claims.words import list_words
from interp.verdicts.grounding.dates import Date

# The sign or word of a unit, and the scale and offset by which a number is converted to or from it.
_CONVERSIONS: dict[str, list[tuple[float, float]]] = {
    r"%|percent|[$€£]|cents?\b": [(100, 0)],
    r"°|degrees|temp|celsius|fahrenheit": [(1.8, 32), (1, 273.15)],
    r"hour|minute|second|\d ?(?:h|hrs?|mins?|m?s)\b": [(60, 0), (3600, 0), (1e3, 0)],
    r"days?\b|week": [(24, 0), (7, 0)],
    r"mile|mph|km|kilo|met(?:er|re)": [(1.609, 0), (1e3, 0), (3.6, 0)],
    r"f[eo]{2}t|\bft\b|inch": [(3.281, 0), (2.54, 0), (12, 0)],
    r"pound|lbs?\b|kg\b|gram": [(2.205, 0), (1e3, 0)],
    r"[kmgt]i?b\b|byte": [(base**power, 0) for base in (1e3, 1024) for power in (1, 2, 3)],
}
# A unit that may hold what is left of a larger one, as in "1 hour 54 minutes".
_REMAINDERS = {"minute": 60, "second": 60, "hour": 24, "inch": 12, "month": 12}
_NEXT_DAY = frozenset({"tomorrow", "yesterday", "overnight", "tonight", "day", "night", "next"})


class ValueCheck:
    """The check of one reply's values."""

    def __init__(self, statements: Sequence[Statement], evidence: Evidence) -> None:
        self._stated = [
            (statement, value) for statement in statements for value in statement.values
        ]
        self._evidence = evidence
        self._derivations = Derivations(self._stated, evidence)

    def unsupported(self) -> Iterator[tuple[Statement, Value]]:
        """Yield each value that nothing backs, with its sentence."""
        given = {value for statement, value in self._stated if self.is_given(value, statement)}
        operands = [value for _, value in self._stated if value in given]
        others = [row for row, (_, value) in enumerate(self._stated) if value not in given]
        for row in others[:MOST_OPERANDS]:
            statement, value = self._stated[row]
            if not (value.is_amount and self._derivations.is_derived(row, operands)):
                yield statement, value
            operands.append(value)

    def is_given(self, value: Value, statement: Statement) -> bool:
        """Whether the conversation has the value, perhaps rounded or in another unit."""
        everyone, number = self._evidence.everyone, value.number
        if value.kind in ("code", "file"):
            parts = re.findall(r"[^\W_]+", value.text.lower())
            return any(
                all(any(part in facts.tokens for facts in everyone) for part in spelling)
                for spelling in (parts, ["".join(parts)])
            )
        if value.kind == "id_part":
            return any(value.text in facts.id_parts for facts in everyone)
        if not value.is_amount and self._evidence.has_relative_dates:
            return True
        if value.kind == "time":
            is_bare_hour = (number / 60 or 12) in self._evidence.user.numbers
            return is_bare_hour or any(number in facts.times for facts in everyone)
        if value.kind == "day":
            return self._is_given_day(value, statement)
        if not number or any(number in facts.numbers for facts in everyone):
            return True
        if value.kind == "number" and (
            number in self._derivations.lengths
            or any(number in facts.code_numbers for facts in everyone)
        ):
            return True
        return is_among(value, self._derivations.amounts) or self._is_converted(value, statement)

    def _is_given_day(self, value: Value, statement: Statement) -> bool:
        evidence, month, day = self._evidence, value.month, int(value.number)
        if evidence.counts_days or any((month, day) in facts.dates for facts in evidence.everyone):
            return True
        # The user may say "the 14th", and a result may keep the day in a field of its own.
        if day in evidence.user.numbers or any(
            day in facts.numbers and (not facts.dates or "day" in facts.tokens)
            for facts in (evidence.results, evidence.system)
        ):
            return True
        # "Tomorrow" and an overnight journey both move a date by one day.
        text = statement.text.lower()
        is_moved = any(_NEXT_DAY & words for words in (evidence.user.tokens, {*list_words(text)}))
        near = _days_before(month, day) if is_moved or "arriv" in text else set()
        if is_moved:
            near |= {(month, day + 1), (month % 12 + 1, 1) if day >= 28 else (month, day + 1)}
        return any(near & facts.dates for facts in evidence.everyone)

    def _is_converted(self, value: Value, statement: Statement) -> bool:
        whole = next((n for unit, n in _REMAINDERS.items() if value.unit.startswith(unit)), None)
        if whole and is_among(value, (amount % whole for amount in self._derivations.amounts)):
            return True
        converted = (
            abs(result)
            for unit, conversions in _CONVERSIONS.items()
            if re.search(unit, statement.text, re.IGNORECASE)
            for scale, offset in conversions
            for number in self._derivations.amounts
            for result in (number * scale + offset, (number - offset) / scale)
        )
        # Among many amounts of money, one is bound to be roughly a hundred times any other.
        is_rough = value.kind == "money" and len(self._derivations.amounts) > FEW_AMOUNTS
        return is_among(replace(value, slack=1e-6) if is_rough else value, converted)


def _days_before(month: int, day: int) -> set[Date]:
    """The dates that may come before one, since months differ in length."""
    last_days = {((month - 2) % 12 + 1, last) for last in range(28, 32)}
    return {(month, day - 1)} if day > 1 else last_days
