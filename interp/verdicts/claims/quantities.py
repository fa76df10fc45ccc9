"""Reads the values in a text: numbers, times of day, codes and file names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from interp.verdicts.grounding.dates import MONTH, month_of

Kind = Literal["code", "id_part", "file", "time", "day", "money", "number"]

_VALUE = re.compile(
    rf"""(?P<link>https?://\S+)
      | (?P<file>(?<![\w/.-])[\w/-]{{2,80}}\.(?:py|ts|tsx|json|ya?ml|toml|md|txt|csv|pdf|log|cfg
          |xlsx?|docx?|java|go|rs|cpp|sh|sql)\b)
      | (?<![\w:.])(?P<time>(?P<hour>[012]?\d)(?::(?P<minute>[0-5]\d)(?::\d\d)?(?:\ ?[ap]\.?m\b)?
          |\ ?[ap]\.?m\b))
      | (?:\b(?:(?:ending|(?:that|which)\ ends)\ in|(?:end|start|beginn?)(?:ing|s)\ with)
          \ (?=\W{{0,3}}\d{{3}})
          | \b(?:last|first)\ \w+\ (?:digits|characters)\b[a-z\ :]{{1,30}}?
          | [*•x]{{3,16}}[-\ ]? | (?<=\s)(?:\.{{3}}|…))[\#*•.…"'`]{{0,12}}
          (?P<id_part>\d{{2,6}})\b(?![.,]\d|%|\ (?!(?:is|was|has|as|plus)\b)[a-z]+s\b)
      | (?P<code>\b(?-i:[A-Z]{{1,5}}-\d{{3,30}}|(?=[A-Z\d]{{0,30}}[A-Z]\d)[A-Z\d]{{5,30}})\b
          | (?:(?<=\bID\ )|(?<=\#))\d{{3,30}}\b)
      | (?P<month>{MONTH})\.?\ (?P<day>[0-3]?\d)(?![\d:])
      | (?<![\w.,$€£¥])(?P<day_first>[0-3]?\d)(?:st|nd|rd|th)?\ (?:of\ )?
          (?=(?-i:[A-Z]))(?P<month_last>{MONTH})(?!\.?\ \d\d?\b)
      | (?<![^\W_])(?<!\d\.)(?P<currency>[$€£¥]\ ?)?
          (?P<number>\d{{1,30}}(?:,\d{{3}}(?!\d)){{0,9}}(?:\.\d{{1,30}})?)(?!\d)
          (?P<scale>\ ?(?:thousand|million|billion|trillion|k|bn)\b)?
          (?P<money>\ (?:dollars?|euros?|usd|eur|gbp)\b)?""",
    re.IGNORECASE | re.VERBOSE,
)
_ROUGHLY = re.compile(
    r"(?:\b(?:about|approx\w*\.?|around|roughly|over|nearly|almost|(?:more|less) than) |[~≈] ?)$",
    re.IGNORECASE,
)
_UNIT = re.compile(r" ?(°[CF]?|%|[a-z]{1,12}\b)")
SCALES = {"k": 1e3, "thousand": 1e3, "million": 1e6, "bn": 1e9, "billion": 1e9, "trillion": 1e12}


@dataclass(frozen=True)
class Value:
    """A value as a text states it."""

    text: str
    kind: Kind
    number: float = 0.0
    """Its size. For a time, this is the minutes since 12 o'clock."""
    slack: float = 0.0
    """How far rounding may have moved it."""
    month: int = 0
    """The month of a day."""
    unit: str = field(default="", compare=False)
    """The sign or the word that follows an amount."""
    is_rough: bool = False
    """Whether it is given as an estimate, as in "about 40"."""

    @property
    def is_amount(self) -> bool:
        """Whether it is something that can be added up."""
        return self.kind in ("money", "number")


def read_values(text: str) -> Iterator[Value]:
    for match in _VALUE.finditer(text):
        if match["file"] or match["code"]:
            yield Value(match[0], "file" if match["file"] else "code")
        elif match["id_part"]:
            yield Value(match["id_part"], "id_part")
        elif match["time"]:
            yield Value(match[0], "time", int(match["hour"]) % 12 * 60 + int(match["minute"] or 0))
        elif day := match["day"] or match["day_first"]:
            month = month_of(match["month"] or match["month_last"]) or 0
            yield Value(match[0], "day", int(day), month=month)
        elif match["number"]:
            yield _read_amount(match, text)


def _read_amount(match: re.Match[str], text: str) -> Value:
    digits = match["number"].replace(",", "")
    scale = SCALES.get((match["scale"] or "").strip().lower(), 1)
    slack = 0.501 * 10 ** -len(digits.partition(".")[2])
    is_rough = bool(_ROUGHLY.search(text, max(0, match.start() - 15), match.start()))
    if is_rough and "." not in digits:
        zeros = len(digits) - len(digits.rstrip("0"))
        slack = max(10**zeros, 2.5 if digits.endswith("5") else 1)
    unit = _UNIT.match(text, match.end())
    return Value(
        match[0],
        "money" if match["currency"] or match["money"] else "number",
        float(digits) * scale,
        slack * scale,
        unit=unit[1] if unit else "",
        is_rough=is_rough,
    )
