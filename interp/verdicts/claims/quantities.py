"""Reads the values in a text: numbers, times of day, codes and file names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from interp.verdicts.grounding.conversation import MONTH

Kind = Literal["code", "file", "time", "day", "money", "number"]

_VALUE = re.compile(
    rf"""(?P<link>https?://\S+)
      | (?P<file>(?<![\w/.-])[\w/-]{{2,80}}\.(?:py|ts|tsx|json|ya?ml|toml|md|txt|csv|pdf|log|cfg
          |xlsx?|docx?|java|go|rs|cpp|sh|sql)\b)
      | (?<![\w:.])(?P<time>(?P<hour>[012]?\d)(?::(?P<minute>[0-5]\d)(?::\d\d)?(?:\ ?[ap]\.?m\b)?
          |\ ?[ap]\.?m\b))
      | (?P<code>\b(?-i:[A-Z]{{1,5}}-\d{{3,30}}|(?=[A-Z\d]{{0,30}}[A-Z]\d)[A-Z\d]{{5,30}})\b
          | (?:(?<=ending\ in\ )|(?<=\bID\ )|(?<=\#))\d{{3,30}}\b)
      | {MONTH}\.?\ (?P<day>[0-3]?\d)(?![\d:])
      | (?<![^\W_])(?<!\d\.)(?P<currency>[$€£¥]\ ?)?
          (?P<number>\d{{1,30}}(?:,\d{{3}}(?!\d)){{0,9}}(?:\.\d{{1,30}})?)(?!\d)
          (?P<scale>\ ?(?:thousand|million|billion|trillion|k|bn)\b)?
          (?P<money>\ (?:dollars?|euros?|usd|eur|gbp)\b)?""",
    re.IGNORECASE | re.VERBOSE,
)
_SCALES = {"k": 1e3, "thousand": 1e3, "million": 1e6, "bn": 1e9, "billion": 1e9, "trillion": 1e12}


@dataclass(frozen=True)
class Value:
    """A value as a text states it."""

    text: str
    kind: Kind
    number: float = 0.0
    """Its size. For a time, this is the minutes since 12 o'clock."""
    slack: float = 0.0
    """How far rounding may have moved it."""

    @property
    def is_amount(self) -> bool:
        """Whether it is something that can be added up."""
        return self.kind in ("money", "number")


def read_values(text: str) -> Iterator[Value]:
    for match in _VALUE.finditer(text):
        if match["file"] or match["code"]:
            yield Value(match[0], "file" if match["file"] else "code")
        elif match["time"]:
            yield Value(match[0], "time", int(match["hour"]) % 12 * 60 + int(match["minute"] or 0))
        elif match["day"]:
            yield Value(match[0], "day", int(match["day"]))
        elif match["number"]:
            digits = match["number"].replace(",", "")
            scale = _SCALES.get((match["scale"] or "").strip().lower(), 1)
            slack = 0.501 * 10 ** -len(digits.partition(".")[2])
            kind: Kind = "money" if match["currency"] or match["money"] else "number"
            yield Value(match[0], kind, float(digits) * scale, slack * scale)
