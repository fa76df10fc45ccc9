"""Checks the calculations that a sentence writes out, such as "2 x $40 + $5 = $85"."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
_EQUATION = re.compile(rf"(?<![\d.%)])((?:{_NUMBER}[-+*/]){{1,20}}{_NUMBER})=-?({_NUMBER})(?!\d)")
_SIGNS = str.maketrans({"\u00d7": "*", "\u00f7": "/", "\u2212": "-", "\u2013": "-"})
# A note in brackets, a currency, a thousands separator, or what a factor counts.
_DECORATION = re.compile(
    r"\([a-z][^()]*\)|[$€£¥]|(?<=\d),(?=\d{3})|(?<=\d) [a-z]{2,}(?= ?[*/]| x )"
)


@dataclass(frozen=True)
class Equation:
    """A calculation with its stated result."""

    operands: tuple[float, ...]
    result: float
    holds: bool


def read_equations(sentence: str) -> Iterator[Equation]:
    """Yield the calculations that have no brackets and no percentages."""
    text = _DECORATION.sub("", sentence.lower().translate(_SIGNS))
    text = re.sub(r" *([-+*/=]) *", r"\1", re.sub(r"(?<=\d) +x +(?=\d)", "*", text))
    for match in _EQUATION.finditer(text):
        before, after = text[: match.start()][-1:], text[match.end() :][:1]
        if {before, after}.isdisjoint("-+*/%^"):
            slack = 0.501 * 10 ** -len(match[2].partition(".")[2])
            holds = abs(abs(_evaluate(match[1])) - float(match[2])) <= slack
            operands = tuple(map(float, re.findall(_NUMBER, match[1])))
            yield Equation(operands, float(match[2]), holds)


def _evaluate(expression: str) -> float:
    total = 0.0
    for term in re.findall(r"[-+]?[^-+]+", expression):
        first, *steps = re.findall(r"[*/]?[^*/]+", term)
        product = float(first)
        for step in steps:
            number = float(step[1:])
            product = product * number if step[0] == "*" else product / (number or math.nan)
        total += product
    return total
