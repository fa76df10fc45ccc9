"""Checks whether arithmetic on the numbers at hand gives a value that a reply states."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, takewhile

from interp.verdicts.claims import calculations
from interp.verdicts.claims.equations import read_equations
from interp.verdicts.claims.evidence import Evidence
from interp.verdicts.claims.quantities import Value
from interp.verdicts.claims.sentences import clip
from interp.verdicts.claims.statements import Statement
from interp.verdicts.grounding.numbers import spelled_numbers

_SOUNDS_COMPUTED = re.compile(
    r"""\b(?:total\w*|sum|together|combined|overall|difference|remain\w*|left|new\ balance|refund\w*
      |sav(?:e[ds]?|ings?)|additional|extra|more|less|back|comes?\ to|average|charged?|due|owe|short
      |leav(?:es|ing)|rest|after|minus|plus|net|cheaper|higher|lower|warmer|colder|cooler|apiece
      |(?:in|de)crease[ds]?|(?:up|down|rose|fell|dropped)\ by|discount\w*|duration|layover
      |for\ (?:all|both|two|three|four|five|\d))\b | [=\u00d7\u2248+]\ """,
    re.IGNORECASE | re.VERBOSE,
)
_ASKS_FOR_A_SUM = re.compile(
    r"\b(?:add|subtract|plus|minus|sum|total|difference)\b|\d ?[+-] \d", re.I
)
_SOUNDS_DIVIDED = re.compile(
    r"\b(?:each|per|apiece|average|mean|split|half|divided|ratio|times)\b|\d\.\d", re.IGNORECASE
)
FEW_AMOUNTS = 12
"""Sums and products of more numbers than this would explain nearly any value."""
MOST_OPERANDS = 24
_NEAREST = 6
_MOST_COPIES = 9
"""A sum may be multiplied by a count up to this, as a fare is by the number of passengers."""


class Derivations:
    """The ways in which the values of one reply may have been computed."""

    def __init__(self, stated: list[tuple[Statement, Value]], evidence: Evidence) -> None:
        """`stated` has each value of the reply in order, with its sentence."""
        self._stated = stated
        self._evidence = evidence

    def is_derived(self, row: int, operands: list[Value]) -> bool:
        """Whether arithmetic on the numbers at hand gives the value in a row of the stated ones."""
        (statement, value), evidence = self._stated[row], self._evidence
        for equation in read_equations(statement.text):
            if value.number == equation.result:
                return equation.holds
            if value.number in equation.operands and not equation.holds:
                return False
        is_computed = bool(_SOUNDS_COMPUTED.search(statement.text))
        if not is_computed and self._is_listed_with_copies(statement, value):
            return False
        subtotals = {total for run in evidence.runs for total in run.subtotals}
        rates = [rate for rate, words in evidence.rates.items() if words & statement.stems]
        fees = {rate * count for rate in rates for count in range(_MOST_COPIES + 1)}
        if is_among(value, subtotals) or (value.kind == "money" and is_among(value, fees)):
            return True
        at_hand = [*chain.from_iterable(evidence.recent_values), *operands][::-1]
        if len(self.amounts) <= (FEW_AMOUNTS if is_computed else FEW_AMOUNTS // 2):
            terms = [*self.amounts, *(v.number for v in at_hand if v.is_amount)]
            candidates = self._from_few(statement, _distinct(terms), operands, is_computed)
        elif is_computed:
            terms = [v.number for v in at_hand if v.kind == value.kind]
            candidates = self._from_many(statement, _distinct(terms), operands)
        else:
            return is_among(value, self._from_neighbours(row, at_hand))
        times = [v.number for v in operands if v.kind == "time" and value.kind == "number"]
        elapsed = calculations.durations(times[-MOST_OPERANDS:])
        return is_among(value, chain(self._from_neighbours(row, at_hand), candidates, elapsed))

    def _is_listed_with_copies(self, statement: Statement, value: Value) -> bool:
        """Whether most entries with the sentence's label, such as "Price:", copy a result."""
        entries = [
            other.number in self.amounts
            for sentence, other in self._stated
            if other.kind == value.kind and statement.stems and sentence.stems == statement.stems
        ]
        return len(self.amounts) > FEW_AMOUNTS and sum(entries) > len(entries) / 2

    def _from_neighbours(self, row: int, at_hand: Sequence[Value]) -> Iterator[float]:
        """Yield what a list implies: the sum of the entries above, or the rest of a known total."""
        value = self._stated[row][1]
        above, below = (
            [v.number for _, v in takewhile(lambda entry: entry[1].kind == value.kind, side)]
            for side in (self._stated[:row][::-1], self._stated[row + 1 :])
        )
        yield from calculations.running_sums(above)
        if value.kind == "money":
            wholes = _distinct(v.number for v in at_hand if v.kind == "money")[:_NEAREST]
            # The total itself may stand above the list or below it.
            starts, ends = {0, sum(above), sum(above[:-1])}, {0, sum(below), sum(below[:-1])}
            yield from (whole - start - end for whole in wholes for start in starts for end in ends)

    def _from_few(
        self, statement: Statement, terms: list[float], operands: list[Value], is_computed: bool
    ) -> Iterator[float]:
        """Yield the results of any short calculation, since the results hold few numbers."""
        first = terms[:FEW_AMOUNTS]
        sums = {*terms, *self._totals, sum(terms)}
        # The numbers that a call was given are spent, unless the reply builds on its result.
        spent = {number for run in self._evidence.fresh for number in run.inputs} - self.amounts
        if any(value.number in self.amounts for value in operands):
            spent = set()
        if is_computed:
            unspent = [term for term in terms if term not in spent]
            sums.update(calculations.pair_sums(unspent))
            sums.update(calculations.triple_sums(unspent[:FEW_AMOUNTS]))
        else:
            # A reply that does not say that it computes has its operands in view.
            shown = _distinct(v.number for v in operands if v.is_amount and v.number not in spent)
            sums.update(calculations.pair_sums(shown))
            if _ASKS_FOR_A_SUM.search(self._evidence.request):
                sums.update(calculations.pair_sums([t for t in first if t not in spent]))
        counts = self._counts(operands) | _as_counts(self.lengths)
        multiplied = sums if is_computed else terms
        yield from chain(sums, (total * count for total in multiplied for count in counts))
        yield from calculations.products(first)
        yield from self._shares(statement, first, counts)

    def _from_many(
        self, statement: Statement, terms: list[float], operands: list[Value]
    ) -> Iterator[float]:
        """Yield the results of calculations on the nearest terms, and on the results' totals."""
        nearest, counts = terms[:FEW_AMOUNTS], self._counts(operands)
        yield from chain(calculations.pair_sums(terms), self._totals)
        yield from calculations.triple_sums(terms[:_NEAREST])
        multiplied = {*nearest, *calculations.pair_sums(terms[:_NEAREST]), *self._totals}
        yield from (total * count for total in multiplied for count in counts)
        counts |= _as_counts(self.lengths)
        yield from (total * count for total in terms[:_NEAREST] for count in counts)
        factors = [v.number for v in operands if v.kind == "number"][-_NEAREST:]
        yield from (term * factor for term in terms[:_NEAREST] for factor in factors)
        yield from self._shares(statement, _distinct([*factors, *terms[:_NEAREST]]), counts)

    def _shares(
        self, statement: Statement, terms: list[float], counts: set[float]
    ) -> Iterator[float]:
        """Yield quotients and percentages, if the reply speaks of them."""
        if _SOUNDS_DIVIDED.search(statement.text):
            wholes = {*terms, *self._totals, sum(self.amounts)}
            divisors = {2, *counts, len(self.amounts) or 1}
            yield from (whole / divisor for whole in wholes for divisor in divisors)
            yield from calculations.quotients(terms)
        if "%" in statement.text or any(value.unit == "%" for _, value in self._stated):
            yield from calculations.percentages(terms)

    def _counts(self, operands: Sequence[Value]) -> set[float]:
        """The counts that the reply or the user's last turns give."""
        recent = chain(operands, *self._evidence.recent_values)
        return _as_counts({*(v.number for v in recent if v.kind == "number"), *self._spelled})

    @cached_property
    def _spelled(self) -> set[float]:
        texts = {*(statement.text for statement, _ in self._stated), *self._evidence.requests}
        text = clip(" ; ".join(sorted(texts))).lower()
        return {*spelled_numbers(text), 2 if re.search(r"\b(?:both|twice|double)\b", text) else 1}

    @cached_property
    def _totals(self) -> set[float]:
        runs = self._evidence.runs
        subtotals = {total for run in runs for total in run.subtotals}
        return subtotals | {total for run in runs for table in run.tables for total in table.totals}

    @cached_property
    def amounts(self) -> set[float]:
        """The quantities in the results."""
        return {amount for run in self._evidence.runs for amount in run.amounts}

    @cached_property
    def lengths(self) -> set[float]:
        """How many rows or lines each result has."""
        runs = self._evidence.runs
        rows = {table.length for run in runs for table in run.tables}
        return {*rows, *(run.result.strip().count("\n") + 1 for run in runs)}


def _distinct(terms: Iterable[float]) -> list[float]:
    return list(dict.fromkeys(terms))[:MOST_OPERANDS]


def _as_counts(numbers: Iterable[float]) -> set[float]:
    return {number for number in numbers if 1 <= number <= _MOST_COPIES}


def is_among(value: Value, candidates: Iterable[float]) -> bool:
    return any(abs(candidate - value.number) <= value.slack for candidate in candidates)
