"""Finds each number in a text with the words around it, to tell when a reply has changed one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from interp.verdicts.claims.quantities import SCALES
from interp.verdicts.claims.words import stems_of

_TOKEN = re.compile(r"\d{1,30}(?:,\d{3}(?!\d)){0,9}(?:\.\d{1,30})?|[^\W\d_]+|[°%$€£]")
_NUMBER_LIST = re.compile(r"\d(?:, ?\d{1,30}(?:\.\d{1,30})?){5}")
_QUOTED_WORDS = 5
_LABEL_WORDS = 2


@dataclass(frozen=True)
class Mention:
    """A number, and the few words or signs on each side of it."""

    number: float
    before: tuple[str, ...]
    after: tuple[str, ...]
    near_list: bool = False
    """Whether its text has a list of numbers, which can be copied just as a phrase can."""

    @cached_property
    def labels(self) -> set[str]:
        """What says which quantity it is: the words just before it, and its unit."""
        signs = {*self.before[-1:], *self.after[:1]} & {*"°%$€£"}
        return signs | stems_of(" ".join([*self.before[-_LABEL_WORDS:], *self.after[:1]]))

    @property
    def frames(self) -> Iterator[tuple[str, ...]]:
        """Yield each run of words that has the number in it, with a blank in the number's place."""
        words = (*self.before, "", *self.after)
        for start in range(len(words) - _QUOTED_WORDS):
            frame = words[start : start + _QUOTED_WORDS + 1]
            is_list = self.near_list and sum(w[:1].isdecimal() for w in frame) == _QUOTED_WORDS
            if is_list or sum(word.isalpha() for word in frame) >= _QUOTED_WORDS - 1:
                yield frame

    def is_near(self, number: float) -> bool:
        """Whether another number is of about the same size, and so could pass for this one."""
        return abs(number - self.number) < 10 or self.number / 2 <= number <= self.number * 2


def read_mentions(text: str) -> list[Mention]:
    spaced = re.sub(r"\\+[nt]|(?<=[a-z])(?=[A-Z])", " ", text)
    tokens = _TOKEN.findall(spaced.lower())
    has_list = bool(_NUMBER_LIST.search(text))
    return [
        Mention(
            float(token.replace(",", "")) * SCALES.get("".join(tokens[at + 1 : at + 2]), 1),
            tuple(tokens[max(0, at - _QUOTED_WORDS) : at]),
            tuple(tokens[at + 1 : at + 1 + _QUOTED_WORDS]),
            has_list,
        )
        for at, token in enumerate(tokens)
        if token[0].isdecimal()
    ]
