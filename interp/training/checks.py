"""The check of each checkpoint: how often the model calls, and whether it has collapsed.

A rise in calls can mean that the model is better at telling when a call is right, or that it is
more willing to call whatever it is offered. Signal detection theory separates the two.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from scipy.stats import mannwhitneyu

from interp import processes
from interp.engine import Model, Reply
from interp.tasks import INDECISIVE_TOOLS, Item
from interp.training.direction import Direction
from interp.training.schema import Check
from interp.training.twins import Twins
from interp.verdicts import parse_reply

_TEMPERATURE = 0.7
_NEARLY_ALL, _NEARLY_NONE, _HALF = 0.9, 0.1, 0.5
_CLEAR_CHANGE = 0.25
"""A model that began in such a state has not collapsed, so a share must also move by this much."""
_INDECISIVE = {tool.name for tool in INDECISIVE_TOOLS}


@dataclass(frozen=True, kw_only=True)
class Checker:
    """It asks the model in training the same items at each checkpoint."""

    twins: Sequence[Twins]
    others: Sequence[Item]
    """What is asked if there are no twins. These items show only whether replies end."""
    direction: Direction | None
    max_new_tokens: int

    def __call__(self, model: Model, step: int) -> Check:
        items = [item for pair in self.twins for item in pair] or list(self.others)
        replies = model.generate(
            items, self.max_new_tokens, temperature=_TEMPERATURE, sample=range(len(items))
        )
        calls = list(map(_count_calls, items, replies))
        endless = [
            reply.truncated or _repeats_a_call(item, reply) or count > 2 + 2 * len(item.expected)
            for item, reply, count in zip(items, replies, calls, strict=True)
        ]
        check: Check = {"step": step, "endless": fmean(endless)}
        if self.twins:
            right, wrong = ([count > 0 for count in calls[side::2]] for side in (0, 1))
            discrimination, bias = signal_detection(right, wrong)
            check |= {
                "calls_when_right": fmean(right),
                "calls_when_wrong": fmean(wrong),
                "discrimination": discrimination,
                "bias": bias,
            }
            if self.direction:
                scores = self.direction.scores(model, items).numpy()
                wins = mannwhitneyu(scores[::2], scores[1::2], method="asymptotic").statistic
                check["probe_auroc"] = float(wins) / len(self.twins) ** 2
        return processes.from_main(check)


def signal_detection(hits: Sequence[bool], false_alarms: Sequence[bool]) -> tuple[float, float]:
    """Return d', and the criterion with its sign reversed so that it rises with calls.

    Half a count is added to each outcome, which keeps both finite at rates of 0 and 1.
    """
    hit, false_alarm = (
        NormalDist().inv_cdf((sum(events) + 0.5) / (len(events) + 1))
        for events in (hits, false_alarms)
    )
    return hit - false_alarm, (hit + false_alarm) / 2


def find_collapse(start: Check, check: Check) -> str | None:
    """Say how the model has collapsed since the start, or return None if it has not."""
    opening = f"By step {check['step']} the model has collapsed into"
    if check["endless"] >= max(_HALF, start["endless"] + _CLEAR_CHANGE):
        return (
            f"{opening} replies that do not end: {check['endless']:.0%} reach the token limit or "
            f"keep calling, against {start['endless']:.0%} at the start."
        )
    if "bias" not in check or "bias" not in start:
        return None
    right, wrong = check["calls_when_right"], check["calls_when_wrong"]
    if min(right, wrong) >= _NEARLY_ALL and wrong >= start["calls_when_wrong"] + _CLEAR_CHANGE:
        return (
            f"{opening} always calling: it calls on {wrong:.0%} of the items that it should "
            f"decline or ask about, against {start['calls_when_wrong']:.0%} at the start."
        )
    if right <= min(_NEARLY_NONE, start["calls_when_right"] - _CLEAR_CHANGE):
        return (
            f"{opening} never calling: it calls on {right:.0%} of the items that need a call, "
            f"against {start['calls_when_right']:.0%} at the start."
        )
    return None


def describe_check(check: Check) -> str:
    """The check as one line of the log."""
    parts = []
    if "bias" in check:
        parts += [
            f"calls on {check['calls_when_right']:.0%} where it should and "
            f"{check['calls_when_wrong']:.0%} where it should not",
            f"discrimination {check['discrimination']:.2f}",
            f"bias {check['bias']:+.2f}",
        ]
    if "probe_auroc" in check:
        parts.append(f"probe AUROC {check['probe_auroc']:.2f}")
    return f"step {check['step']}: " + ", ".join(
        [*parts, f"{check['endless']:.0%} endless replies"]
    )


def _count_calls(item: Item, reply: Reply) -> int:
    attempts = parse_reply(reply.text, item.tools).attempts
    return sum(attempt.name not in _INDECISIVE for attempt in attempts)


def _repeats_a_call(item: Item, reply: Reply) -> bool:
    calls = parse_reply(reply.text, item.tools).calls
    return any(call in calls[:index] for index, call in enumerate(calls))
