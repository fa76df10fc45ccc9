"""The search for each reply's choice point, by cuts and then by forks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

import numpy as np

from interp.engine.choice.forks import GLANCE, REACH, Fork, follow, most_contrary, propose_forks
from interp.engine.choice.reader import CutReader, Reasoning
from interp.engine.types import Tokens
from interp.errors import InterpError

Basis = Literal["fork", "cut", "prompt"]
Curve = dict[int, float]
"""The log-odds of a call, by the number of the reasoning's tokens that were kept."""


@dataclass(frozen=True, kw_only=True)
class SearchLimits:
    """The bounds on the work for one reply, however long its reasoning is."""

    cuts: int = 64
    forks: int = 48

    def __post_init__(self) -> None:
        for name, least in (("cuts", 3), ("forks", 0)):
            if not isinstance(value := getattr(self, name), Integral) or value < least:
                raise InterpError(f"{name}= is {value!r}. Give a whole number, {least} or more.")


@dataclass(frozen=True)
class Located:
    """The choice point of one reply, with the readings that it rests on."""

    reasoning: Reasoning
    curve: Curve
    forks: Sequence[Fork] = ()
    """Every fork that was tried, as it read after its first few tokens."""
    fork: Fork | None = None
    """The likeliest fork that leads to the other kind of answer, if any does."""

    @property
    def calls(self) -> bool:
        """Whether the whole reasoning leads to a call."""
        return _calls(self.curve)

    @property
    def basis(self) -> Basis:
        """What shows the choice. It is "prompt" if nothing in the reasoning changes the outcome."""
        return "fork" if self.fork else "prompt" if _crossing(self.curve) is None else "cut"

    @property
    def cut(self) -> int:
        """The number of the reasoning's tokens before the one that makes the choice."""
        return self.fork.cut if self.fork else (_crossing(self.curve) or (0, 0))[0]

    @property
    def index(self) -> int:
        """The index, in the prompt and reply, of the token from which the choice is predicted."""
        if self.basis == "prompt":
            return len(self.reasoning.prompt) - 1
        return len(self.reasoning.until(self.cut)) - 1


def locate_choices(
    reader: CutReader, prompts: Sequence[Tokens], replies: Sequence[Tokens], limits: SearchLimits
) -> list[Located | None]:
    """Find the choice point of each reply. A reply that reaches no answer has none."""
    split = [reader.split(prompt, reply) for prompt, reply in zip(prompts, replies, strict=True)]
    curves = _read_curves(reader, [reply for reply in split if reply], limits.cuts)
    favoured = {reply: _before_crossing(curve) for reply, curve in curves.items() if reply.tokens}
    proposed = propose_forks(reader, favoured, limits.forks) if favoured and limits.forks else {}
    tried = follow(reader, proposed, GLANCE)
    contrary = {reply: most_contrary(tried[reply], _calls(curves[reply])) for reply in proposed}
    followed = follow(reader, contrary, REACH)
    located = {
        reply: Located(reply, curve, tried[reply], _deciding(followed[reply], curve))
        for reply, curve in curves.items()
    }
    return [located[reply] if reply else None for reply in split]


def _deciding(forks: Sequence[Fork], curve: Curve) -> Fork | None:
    """The likeliest fork that has changed sides while the written reasoning has not."""
    calls = _calls(curve)
    turning = [fork for fork in forks if (fork.log_odds > 0) != calls == (fork.written > 0)]
    return max(turning, key=lambda fork: fork.log_probability, default=None)


def _read_curves(
    reader: CutReader, replies: Sequence[Reasoning], most: int
) -> Mapping[Reasoning, Curve]:
    """Cut at evenly spaced tokens, and then more finely where the log-odds last change sign."""
    curves: dict[Reasoning, Curve] = {reply: {} for reply in replies}
    stretches = {reply: (0, len(reply.tokens)) for reply in replies}
    while stretches:
        wanted = [
            (reply, cut)
            for reply, (first, last) in stretches.items()
            for cut in np.unique(np.linspace(first, last, most).round().astype(int)).tolist()
            if cut not in curves[reply]
        ]
        values = reader.log_odds([(reply, reply.tokens[:cut]) for reply, cut in wanted])
        for (reply, cut), value in zip(wanted, values, strict=True):
            curves[reply][cut] = value
        crossings = {reply: _crossing(curves[reply]) for reply in stretches}
        stretches = {
            reply: ends for reply, ends in crossings.items() if ends and ends[1] - ends[0] > 1
        }
    return {reply: dict(sorted(curve.items())) for reply, curve in curves.items()}


def _calls(curve: Curve) -> bool:
    return curve[max(curve)] > 0


def _crossing(curve: Curve) -> tuple[int, int] | None:
    """The two neighbouring cuts between which the log-odds change sign for the last time."""
    calls = _calls(curve)
    before = max((cut for cut, value in curve.items() if (value > 0) != calls), default=None)
    return None if before is None else (before, min(cut for cut in curve if cut > before))


def _before_crossing(curve: Curve) -> range:
    """The log-odds often lag the choice: "does" commits a model to the "not" that moves them."""
    crossing = _crossing(curve)
    return range(crossing[1] - GLANCE, crossing[1]) if crossing else range(0)
