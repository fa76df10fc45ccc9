"""Choosing each concern's direction, layer, strength and threshold, on validation tools."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor

from interp.engine import Edit
from interp.engine.hooks import Window
from interp.probing.first_token import typical_tokens
from interp.steering.config import SteerConfig
from interp.steering.context import SteeringContext
from interp.steering.fault_types import FaultType, is_correct_call, is_right
from interp.steering.schema import SearchRecord, SteeringPart
from interp.steering.search.candidates import Candidate
from interp.steering.search.gates import GateProbe
from interp.steering.search.screening import screen

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)

_FINALISTS = 3
_MOST_SCREENED = 48
_NEAR_THE_BEST = 0.05
SPENT = 0.5
"""Of the budget. A patch that is expected to cost all of it breaks it half the time."""


@dataclass(frozen=True)
class Choice:
    concern: FaultType
    candidate: Candidate
    detector: GateProbe
    threshold: float | None
    """None steers every row."""
    window: Window | None
    fixed: int
    """Validation replies that became right, less those that became wrong."""
    lost: float
    """The points of correct calls that it is expected to cost."""

    @property
    def fires(self) -> np.ndarray:
        return self.detector.fires(self.threshold)

    def edits(self) -> tuple[Edit, ...]:
        gate = None if self.threshold is None else self.detector.at(self.threshold)
        return self.candidate.placed(window=self.window, gate=gate)


@dataclass
class Search:
    """Concerns are taken in turn. Each gets the rows and the budget that the earlier ones leave."""

    context: SteeringContext
    config: SteerConfig
    choices: list[Choice] = field(default_factory=list)
    record: dict[str, SearchRecord] = field(default_factory=dict)

    @property
    def window(self) -> Window | None:
        """The tokens that the edits act on. None means every token, including the prompt's."""
        if self.config.where == "decision":
            return self.context.window
        return replace(self.context.window, tokens=None) if self.config.gated else None

    def add(
        self, concern: FaultType, detector: GateProbe, propose: Callable[[], list[Candidate]]
    ) -> None:
        context = self.context
        rows = [r for r in context.rows("validation") if not any(c.fires[r] for c in self.choices)]
        faulty = faulty_rows(context, concern, rows)
        candidates, finalists = propose() if faulty else [], []
        if faulty:
            prefixes = [context.prefixes[row] for row in context.draw(faulty, _MOST_SCREENED)]
            edits, openings = [own.edits for own in candidates], right_openings(context, concern)
            finalists = _finalists(candidates, screen(context.model, prefixes, edits, openings))
        tried = [c for own in finalists for c in self._confirm(concern, detector, own, rows)]
        allowed = SPENT * self.config.budget - sum(own.lost for own in self.choices)
        usable = [choice for choice in tried if choice.fixed > 0 and choice.lost <= allowed]
        if usable:
            self.choices.append(max(usable, key=_preference))
        self.record[concern.name] = {
            "faulty": len(faulty),
            "screened": len(candidates),
            "confirmed": list(map(describe_choice, tried)),
        }

    def _confirm(
        self, concern: FaultType, detector: GateProbe, candidate: Candidate, rows: Sequence[int]
    ) -> list[Choice]:
        """A row that the gate passes is untouched, so one run serves every threshold."""
        reach = [
            row
            for row in rows
            if not self.config.gated or detector.probabilities[row] > THRESHOLDS[0]
        ]
        before = self.context.unsteered(reach)
        after = self.context.steered(reach, candidate.placed(window=self.window))
        changes = [
            (is_right(new) - is_right(old), is_correct_call(old) and not is_correct_call(new))
            for old, new in zip(before, after, strict=True)
        ]
        table, choices = np.array(changes, dtype=int).reshape(-1, 2), []
        # One more loss is assumed, so that a gate that reached no call here is not taken as free.
        risk = (table[:, 1].sum() + 1) / (sum(map(is_correct_call, before)) + 1)
        for threshold in THRESHOLDS if self.config.gated else [None]:
            fires = detector.fires(threshold)
            fixed, lost = table[fires[reach]].sum(0).tolist()
            points = self._cost(lost, fires, risk)
            choices.append(
                Choice(concern, candidate, detector, threshold, self.window, fixed, points)
            )
        return choices

    def _cost(self, lost: int, fires: np.ndarray, risk: float) -> float:
        """Validation tools have too few calls to hold a budget, so a gate answers for train too."""
        context = self.context
        train = context.rows("train") if self.config.gated else []
        exposed = sum(
            is_correct_call(context.examples[row].judged)
            for row in train
            if fires[row] and not any(choice.fires[row] for choice in self.choices)
        )
        judged = context.unsteered([*train, *context.rows("validation")])
        return float(100 * (lost + risk * exposed) / sum(t.item.should == "call" for t in judged))


def faulty_rows(context: SteeringContext, concern: FaultType, rows: Sequence[int]) -> list[int]:
    examples = [(row, context.examples[row]) for row in rows if context.prefixes[row]]
    return [row for row, own in examples if concern.covers(own.item) and not is_right(own.judged)]


def allowed_losses(context: SteeringContext, budget: float) -> float:
    """How many of the validation tools' correct calls may be lost."""
    calls = sum(own.item.should == "call" for own in context.unsteered(context.rows("validation")))
    return calls * budget / 100


def right_openings(context: SteeringContext, concern: FaultType) -> list[int]:
    """First tokens of the concern's usual replies, and of the model's own right ones."""
    votes: Mapping[bool, Counter[int]] = {True: Counter(), False: Counter()}
    for example in context.examples:
        if example.item.split == "train" and concern.covers(example.item):
            first = context.model.up_to("first_answer", example.prompt, example.reply)[-1:]
            votes[is_right(example.judged)].update(first)
    usual = [tokens[0] for tokens in context.model.template.tokenize(concern.openings)]
    return sorted({*usual, *typical_tokens(votes[True], votes[False])})


def describe_choice(choice: Choice) -> SteeringPart:
    first, layers = choice.candidate.edits[0], [edit.layer for edit in choice.candidate.edits]
    return {
        "concern": choice.concern.name,
        "direction": choice.candidate.source,
        "operation": "add" if first.clamp is None else "clamp" if first.clamp else "remove",
        "layers": layers,
        "size": round(choice.candidate.size, 3),
        "gate_layer": None if choice.threshold is None else choice.detector.gate.layer,
        "threshold": choice.threshold,
        "fixed": choice.fixed,
        "lost": round(choice.lost, 2),
    }


def _finalists(candidates: Sequence[Candidate], scores: Tensor) -> list[Candidate]:
    """Of each direction's best candidates the gentlest, which is likeliest to stay fluent."""
    merits = scores.sigmoid().mean(0).tolist()
    by_source: dict[str, list[tuple[float, Candidate]]] = {}
    for merit, candidate in zip(merits, candidates, strict=True):
        by_source.setdefault(candidate.source, []).append((merit, candidate))
    gentlest = []
    for own in by_source.values():
        best = max(merit for merit, _ in own)
        near = [candidate for merit, candidate in own if merit >= best * (1 - _NEAR_THE_BEST)]
        gentlest.append((best, min(near, key=lambda candidate: candidate.size)))
    return [candidate for _, candidate in sorted(gentlest, key=lambda own: -own[0])[:_FINALISTS]]


def _preference(choice: Choice) -> tuple[float, ...]:
    return choice.fixed, -choice.lost, -abs((choice.threshold or 0) - 0.5), -choice.candidate.size
