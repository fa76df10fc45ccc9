"""Choosing a direction, layer, strength and threshold for each fault type, on validation tools."""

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
BUDGET_SHARE = 0.5
"""The share of the budget to spend. A fix expected to cost all of it breaks it half the time."""


@dataclass(frozen=True)
class Choice:
    """A candidate with a gate and a threshold, and its effect on the validation tools."""

    fault_type: FaultType
    candidate: Candidate
    probe: GateProbe
    threshold: float | None
    """The probability above which the gate opens. With None, every row is steered."""
    window: Window | None
    fixed: int
    """The number of validation replies that became right, less those that became wrong."""
    lost: float
    """The points of correct calls that it is expected to cost."""

    @property
    def fires(self) -> np.ndarray:
        return self.probe.fires(self.threshold)

    def edits(self) -> tuple[Edit, ...]:
        gate = None if self.threshold is None else self.probe.at(self.threshold)
        return self.candidate.placed(window=self.window, gate=gate)


@dataclass
class Search:
    """A greedy search that makes at most one `Choice` for each fault type.

    The fault types are taken in turn. Each gets the rows and the budget that the earlier ones
    leave.
    """

    context: SteeringContext
    config: SteerConfig
    choices: list[Choice] = field(default_factory=list)
    record: dict[str, SearchRecord] = field(default_factory=dict)

    @property
    def window(self) -> Window | None:
        """The tokens that the edits act on. None means every token, including the prompt's."""
        if self.config.where != "everywhere":
            return self.context.window
        return replace(self.context.window, tokens=None) if self.config.gated else None

    def add(
        self, fault_type: FaultType, probe: GateProbe, propose: Callable[[], list[Candidate]]
    ) -> None:
        """Screen what `propose` lists, run the finalists, and keep the best within the budget."""
        context = self.context
        rows = [r for r in context.rows("validation") if not any(c.fires[r] for c in self.choices)]
        faulty = faulty_rows(context, fault_type, rows)
        candidates, finalists = propose() if faulty else [], []
        if faulty:
            prefixes = [context.prefixes[row] for row in context.draw(faulty, _MOST_SCREENED)]
            edits, openings = (
                [candidate.edits for candidate in candidates],
                right_openings(context, fault_type),
            )
            finalists = _finalists(candidates, screen(context.model, prefixes, edits, openings))
        tried = [
            choice
            for finalist in finalists
            for choice in self._confirm(fault_type, probe, finalist, rows)
        ]
        allowed = BUDGET_SHARE * self.config.budget - sum(choice.lost for choice in self.choices)
        usable = [choice for choice in tried if choice.fixed > 0 and choice.lost <= allowed]
        if usable:
            self.choices.append(max(usable, key=_preference))
        self.record[fault_type.name] = {
            "faulty": len(faulty),
            "screened": len(candidates),
            "confirmed": list(map(describe_choice, tried)),
        }

    def _confirm(
        self, fault_type: FaultType, probe: GateProbe, candidate: Candidate, rows: Sequence[int]
    ) -> list[Choice]:
        """Run a candidate on whole replies, and return its outcome at each threshold.

        A row on which the gate stays shut is unchanged, so one run serves every threshold.
        """
        reach = [
            row for row in rows if not self.config.gated or probe.probabilities[row] > THRESHOLDS[0]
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
            fires = probe.fires(threshold)
            fixed, lost = table[fires[reach]].sum(0).tolist()
            points = self._cost(lost, fires, risk)
            choices.append(
                Choice(fault_type, candidate, probe, threshold, self.window, fixed, points)
            )
        return choices

    def _cost(self, lost: int, fires: np.ndarray, risk: float) -> float:
        """Estimate the points of correct calls that a choice would cost.

        The validation tools have too few calls to measure a small budget. So the correct train
        calls on which the gate opens count too, each as lost with probability `risk`.
        """
        context = self.context
        train = context.rows("train") if self.config.gated else []
        exposed = sum(
            is_correct_call(context.examples[row].judged)
            for row in train
            if fires[row] and not any(choice.fires[row] for choice in self.choices)
        )
        judged = context.unsteered([*train, *context.rows("validation")])
        return float(100 * (lost + risk * exposed) / sum(t.item.should == "call" for t in judged))


def faulty_rows(context: SteeringContext, fault_type: FaultType, rows: Sequence[int]) -> list[int]:
    """Those of `rows` that can show this fault type and whose unsteered reply is not right."""
    examples = [(row, context.examples[row]) for row in rows if context.prefixes[row]]
    return [
        row
        for row, example in examples
        if fault_type.covers(example.item) and not is_right(example.judged)
    ]


def allowed_losses(context: SteeringContext, budget: float) -> float:
    """How many of the validation tools' correct calls may be lost."""
    calls = sum(
        trial.item.should == "call" for trial in context.unsteered(context.rows("validation"))
    )
    return calls * budget / 100


def right_openings(context: SteeringContext, fault_type: FaultType) -> list[int]:
    """The first tokens of the fault type's usual right replies, and of the model's own."""
    votes: Mapping[bool, Counter[int]] = {True: Counter(), False: Counter()}
    for row in context.rows("train"):
        if fault_type.covers((example := context.examples[row]).item):
            votes[is_right(example.judged)].update(context.next_token(row))
    usual = [tokens[0] for tokens in context.openings(fault_type)]
    return sorted({*usual, *typical_tokens(votes[True], votes[False])})


def describe_choice(choice: Choice) -> SteeringPart:
    first, layers = choice.candidate.edits[0], [edit.layer for edit in choice.candidate.edits]
    return {
        "concern": choice.fault_type.name,
        "direction": choice.candidate.source,
        "operation": "add" if first.clamp is None else "clamp" if first.clamp else "remove",
        "layers": layers,
        "size": round(choice.candidate.size, 3),
        "gate_layer": None if choice.threshold is None else choice.probe.gate.layer,
        "threshold": choice.threshold,
        "fixed": choice.fixed,
        "lost": round(choice.lost, 2),
    }


def _finalists(candidates: Sequence[Candidate], scores: Tensor) -> list[Candidate]:
    """Choose the few candidates that are worth running on whole replies.

    Each direction offers the smallest of its nearly best candidates, since a small change is the
    most likely to leave the reply fluent.
    """
    merits = scores.sigmoid().mean(0).tolist()
    by_source: dict[str, list[tuple[float, Candidate]]] = {}
    for merit, candidate in zip(merits, candidates, strict=True):
        by_source.setdefault(candidate.source, []).append((merit, candidate))
    gentlest = []
    for scored in by_source.values():
        best = max(merit for merit, _ in scored)
        near = [candidate for merit, candidate in scored if merit >= best * (1 - _NEAR_THE_BEST)]
        gentlest.append((best, min(near, key=lambda candidate: candidate.size)))
    return [candidate for _, candidate in sorted(gentlest, key=lambda pair: -pair[0])[:_FINALISTS]]


def _preference(choice: Choice) -> tuple[float, ...]:
    """Prefer more fixes, then fewer losses, then a threshold near a half, then a small change."""
    return choice.fixed, -choice.lost, -abs((choice.threshold or 0) - 0.5), -choice.candidate.size
