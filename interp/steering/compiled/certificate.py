"""Setting thresholds so that the share of legitimate calls that the gates stop is bounded.

Where no gate opens, the model differs from the original only by a few idle neurons. So one forward
pass finds the prompts that are at risk, and only those need a reply. The bound counts tools and not
requests. One stopped request counts against its whole tool, so more requests to the same tool never
narrow the bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log

import torch
from scipy.special import betaincinv

from interp.engine.mlp_inputs import read_every_token
from interp.steering.compiled.neurons import GateNeurons
from interp.steering.compiled.prompts import Decisions, Evaluator
from interp.steering.fault_types import is_correct_call
from interp.steering.schema import Certificate

_CONFIDENCE = 0.95
_ROUNDING_ROOM = 0.1
"""The gap in log-odds between a threshold and the highest legitimate score that passes it."""
_MOST_FURTHER_RISES = 20
_ASKED_AT_A_TIME = 8


def upper_bound(stopped: int, tools: int) -> float:
    """The one-sided 95% Clopper-Pearson bound on the share of stopped tools, in points."""
    return 100 * float(
        betaincinv(stopped + 1, tools - stopped, _CONFIDENCE) if stopped < tools else 1
    )


def allowed_stops(tools: int, budget: float) -> int | None:
    """The most stopped tools that keep the bound within the budget. None if even 0 would not."""
    return max((n for n in range(tools + 1) if upper_bound(n, tools) <= budget), default=None)


def tools_needed(stopped: int, budget: float) -> int | None:
    """The fewest tools that certify the budget with `stopped` stopped. None for a budget of 0."""
    if budget <= 0:
        return None
    tools = ceil(log(1 - _CONFIDENCE) / log(1 - budget / 100)) if budget < 100 else 1
    while upper_bound(stopped, tools) > budget:
        tools += 1
    return tools


@dataclass(frozen=True)
class Certifier:
    """A check of gate neurons against legitimate calls."""

    evaluator: Evaluator
    calls: Decisions
    """Legitimate prompts that the gates were not fitted on."""

    def certify(self, neurons: GateNeurons, budget: float) -> tuple[GateNeurons, Certificate]:
        """Raise all thresholds by the least amount that keeps the bound within the budget.

        If there are too few tools to certify the budget, they rise until no call is stopped.
        """
        groups = [item.group for item in self.calls.items]
        tools = len(set(groups))
        seen = read_every_token(
            self.evaluator.model, self.calls.prefixes, neurons.layer, label="legitimate calls"
        )
        scores = neurons.probes.scores(seen.mlp_in[seen.last])
        margins = (scores - torch.tensor(neurons.thresholds)).amax(1) + _ROUNDING_ROOM
        allowed = allowed_stops(tools, budget) or 0
        rise = self._rise(margins.tolist(), allowed)
        # Rounding the rows to bf16 can move a score by more than the room that was left for it.
        for step in (rise, *[_ROUNDING_ROOM] * _MOST_FURTHER_RISES):
            neurons = neurons.at([threshold + step for threshold in neurons.thresholds])
            opens = neurons.opens(seen.mlp_in).any(1)
            lost = self._correct([row for row, path in enumerate(seen.paths) if opens[path[-1]]])
            if len({groups[row] for row in lost}) <= allowed:
                break
        # A gate may have opened at an earlier turn, and rightly. Only the reply shows the effect.
        earlier = [row for row, path in enumerate(seen.paths) if opens[path[:-1]].any()]
        at_risk = self._correct(earlier)
        with self.evaluator.model.runtime.with_lora(neurons.low_rank()):
            lost += set(at_risk) - set(self._correct(at_risk))
        stopped = len({groups[row] for row in lost})
        needed = tools_needed(stopped, budget)
        return neurons, Certificate(
            calls=len(groups),
            tools=tools,
            stopped=stopped,
            bound=upper_bound(stopped, tools),
            certified=upper_bound(stopped, tools) <= budget,
            tools_needed=needed and max(needed - tools, 0),
            tokens=len(opens),
            stray_openings=int(opens.index_fill(0, seen.last, False).sum()),
        )

    def _rise(self, margins: Sequence[float], allowed: int) -> float:
        """How far the thresholds must rise for at most `allowed` tools to be stopped.

        `margins` says how far each call scores above them. A call that the model gets wrong anyway
        is no loss, and does not count.
        """
        above = sorted((r for r, m in enumerate(margins) if m > 0), key=lambda r: -margins[r])
        stopped = set()
        for start in range(0, len(above), _ASKED_AT_A_TIME):
            for row in self._correct(above[start : start + _ASKED_AT_A_TIME]):
                stopped.add(self.calls.items[row].group)
                if len(stopped) > allowed:
                    return margins[row]
        return 0.0

    def _correct(self, rows: Sequence[int]) -> list[int]:
        trials = self.evaluator.ask([self.calls.items[row] for row in rows])
        return [row for row, trial in zip(rows, trials, strict=True) if is_correct_call(trial)]
