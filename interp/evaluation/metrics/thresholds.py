"""The regression check for CI, which holds rates, or their changes from a baseline, to limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import hypot, isfinite
from statistics import fmean
from typing import Self, get_args

from interp.errors import InterpError, check_choices, warn
from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.metrics.scored import Scored
from interp.evaluation.schema import (
    CheckOutcome,
    FlippedItem,
    LimitCheck,
    LimitData,
    LimitKind,
    RegressionCheck,
)
from interp.statistics import compare_paired, estimate_mean
from interp.statistics.intervals import Estimate

Limits = Mapping[LimitKind, Mapping[str, float]]
"""Bounds, keyed by the kind of limit and then by "MEASURE" or "CONDITION:MEASURE"."""

_BEST_TO_WORST: tuple[CheckOutcome, ...] = ("pass", "inconclusive", "regression")
_MOST_UNDECIDED = 0.8
_DEFAULT_LIMITS: Limits = {
    "max_rise": {"hallucination": 0.05, "fault": 0.05},
    "max_drop": {"correct_call": 0.05},
}


@dataclass(frozen=True)
class Baseline:
    """The scored replies of an earlier run, and the most turns that it allowed."""

    replies: Sequence[Scored]
    turns: int
    is_paired: bool = True
    """Whether they answer the same requests as the new replies, in the same order."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Limit:
    """A bound on one measure, in one condition or, if `condition` is None, on all items."""

    kind: LimitKind
    measure: str
    condition: str | None
    bound: float

    @classmethod
    def listed(cls, limits: Limits) -> list[Self]:
        """Check the `limits` argument of `evaluate`, and return a `Limit` for each bound in it."""
        check_choices("kind of limit", limits, get_args(LimitKind))
        listed = []
        for kind, bounds in limits.items():
            for name, bound in bounds.items():
                condition, _, measure = name.rpartition(":")
                check_choices("measure", [measure], MEASURES)
                is_share = MEASURES[measure].scale in ("event", "share", "reward")
                if not isfinite(bound) or (is_share and abs(bound) > 1):
                    raise InterpError(
                        f"The limit on {name} is {bound:g}. Write a share, as 0.05 or 5%."
                    )
                listed.append(cls(kind, measure, condition or None, bound))
        return listed

    @property
    def is_paired(self) -> bool:
        """Whether it limits the change from a baseline, and not the rate itself."""
        return self.kind in ("max_rise", "max_drop")

    @property
    def worse(self) -> int:
        """The sign of a change that moves towards the limit."""
        return 1 if self.kind in ("max_rate", "max_rise") else -1

    @property
    def edge(self) -> float:
        """The bound, on a scale on which larger is always worse."""
        return self.bound if self.is_paired else self.worse * self.bound

    def to_json(self) -> LimitData:
        return {
            "kind": self.kind,
            "measure": self.measure,
            "condition": self.condition,
            "bound": self.bound,
        }

    def covers(self, reply: Scored) -> bool:
        return self.measure in reply.scores and self.condition in (None, reply.condition)


def check_has_baseline(limits: Sequence[Limit], baseline: object) -> None:
    if baseline is None and any(limit.is_paired for limit in limits):
        raise InterpError(
            "A limit on a change needs an earlier run. Give it as --baseline (baseline= in Python)."
        )


def check_limits(
    limits: Sequence[Limit], replies: Sequence[Scored], turns: int, baseline: Baseline | None
) -> RegressionCheck:
    """Hold the replies of a run, which allowed this many turns, to each limit.

    If there is a baseline but no limit on a change, the default limits are added wherever the
    items have the labels for them.
    """
    if baseline and not any(limit.is_paired for limit in limits):
        defaults = Limit.listed(_DEFAULT_LIMITS)
        limits = [*limits, *(limit for limit in defaults if any(map(limit.covers, replies)))]
    # A reply that has no counterpart in a baseline is paired with itself, so nothing flips.
    earlier = baseline if baseline and baseline.is_paired else Baseline(replies, turns)
    unpaired = baseline.replies if baseline and not baseline.is_paired else ()
    pairs = list(zip(earlier.replies, replies, strict=True))
    answered = [pair for pair in pairs if not any(reply.failed for reply in pair)]
    checks = []
    flips: list[FlippedItem] = []
    for limit in limits:
        if not any(map(limit.covers, replies)):
            where = f" in {limit.condition}" if limit.condition else ""
            # The replies are made by now, and an error would lose them.
            warn(f"No item has {limit.measure}{where}, so that limit is inconclusive.")
        covered = [pair for pair in answered if all(map(limit.covers, pair))]
        if unpaired and limit.is_paired:
            old = [reply for reply in unpaired if limit.covers(reply) and not reply.failed]
            checks.append(_check_unpaired(limit, old, [new for _, new in covered], turns))
        else:
            checks.append(_check_limit(limit, covered, earlier.turns, turns))
        flips += _flips(limit, covered)
    failed = len(pairs) - len(answered) + sum(reply.failed for reply in unpaired)
    at_best: CheckOutcome = "inconclusive" if failed or not checks else "pass"
    outcomes = [at_best, *(check["outcome"] for check in checks)]
    check: RegressionCheck = {
        "outcome": max(outcomes, key=_BEST_TO_WORST.index),
        "failed_requests": failed,
        "limits": checks,
        "flipped": list({(f["id"], f["sample"], f["measure"]): f for f in flips}.values()),
    }
    return {**check, "notes": list(baseline.notes)} if baseline and baseline.notes else check


def _check_limit(
    limit: Limit, pairs: Sequence[tuple[Scored, Scored]], old_turns: int, new_turns: int
) -> LimitCheck:
    """Decide one limit from pairs of an old and a new reply."""
    if not pairs:
        return _unmeasured(limit)
    measure = MEASURES[limit.measure]
    old_bounds, new_bounds = measure.bounds(old_turns), measure.bounds(new_turns)
    # The two runs may allow different scores, and a change can span the ranges of both.
    joint_bounds = (min(old_bounds[0], new_bounds[0]), max(old_bounds[1], new_bounds[1]))
    units = [new.unit for _, new in pairs]
    before, after = (
        [reply.scores[limit.measure] for reply in side] for side in zip(*pairs, strict=True)
    )
    worst = [
        new_bounds[limit.worse > 0] if _in_doubt(limit, *pair) else score
        for pair, score in zip(pairs, after, strict=True)
    ]
    as_judged, at_worst = (
        compare_paired(before, scores, units, bounds=joint_bounds)
        if limit.is_paired
        else estimate_mean(scores, units, bounds=new_bounds)
        for scores in (after, worst)
    )
    none_worse = all(limit.worse * (new - old) <= 0 for old, new in zip(before, worst, strict=True))
    holds = _is_within(limit, at_worst) or (limit.is_paired and none_worse and limit.bound >= 0)
    return _decided(limit, as_judged, [new for _, new in pairs], holds=holds)


def _check_unpaired(
    limit: Limit, old: Sequence[Scored], new: Sequence[Scored], turns: int
) -> LimitCheck:
    """Decide a limit on a change between two sets of replies to different requests."""
    if not (old and new):
        return _unmeasured(limit)
    bounds = MEASURES[limit.measure].bounds(turns)

    def mean(replies: Sequence[Scored], *, at_worst: bool) -> Estimate:
        scores = [
            bounds[1] if at_worst and _may_hide(limit, reply) else reply.scores[limit.measure]
            for reply in replies
        ]
        return estimate_mean(scores, [reply.unit for reply in replies], bounds=bounds)

    changes = [_difference(mean(old, at_worst=w), mean(new, at_worst=w)) for w in (False, True)]
    return _decided(limit, changes[0], new, holds=all(_is_within(limit, c) for c in changes))


def _difference(old: Estimate, new: Estimate) -> Estimate:
    """Combine the intervals of two independent means, by Newcombe's square-and-add method."""
    value = new.value - old.value
    below = hypot(new.value - new.low, old.high - old.value)
    above = hypot(new.high - new.value, old.value - old.low)
    return Estimate(value, value - below, value + above, new.n)


def _decided(
    limit: Limit, as_judged: Estimate, replies: Sequence[Scored], *, holds: bool
) -> LimitCheck:
    """Give a limit its outcome.

    It is a regression if the whole interval of the judged scores is beyond the bound. It is a pass
    if the limit `holds` even when undecided replies get the worst score.
    """
    outcome: CheckOutcome = "inconclusive"
    if min(limit.worse * as_judged.low, limit.worse * as_judged.high) > limit.edge:
        outcome = "regression"
    elif holds:
        readable = fmean(reply.undecided for reply in replies) <= _MOST_UNDECIDED
        outcome = "pass" if readable or MEASURES[limit.measure].certain else "inconclusive"
    return {**limit.to_json(), **as_judged.to_json(), "outcome": outcome}


def _unmeasured(limit: Limit) -> LimitCheck:
    return {
        **limit.to_json(),
        "value": None,
        "low": None,
        "high": None,
        "n": 0,
        "outcome": "inconclusive",
    }


def _is_within(limit: Limit, estimate: Estimate) -> bool:
    return max(limit.worse * estimate.low, limit.worse * estimate.high) <= limit.edge


def _may_hide(limit: Limit, reply: Scored) -> bool:
    """Whether a reply is undecided and could hide a score that breaks the limit."""
    # Only an upper limit is affected: a call that is cut off already counts as not correct.
    return reply.undecided and limit.worse > 0 and not MEASURES[limit.measure].certain


def _in_doubt(limit: Limit, old: Scored, new: Scored) -> bool:
    return _may_hide(limit, new) and not (limit.is_paired and old.undecided)


def _flips(limit: Limit, pairs: Sequence[tuple[Scored, Scored]]) -> Iterator[FlippedItem]:
    for old, new in pairs:
        before, after = old.scores[limit.measure], new.scores[limit.measure]
        doubtful = new.undecided > old.undecided and _in_doubt(limit, old, new)
        if before != after or doubtful:
            worse = limit.worse * (after - before) > 0
            yield {
                "id": new.id,
                "sample": new.sample,
                "measure": limit.measure,
                "change": "worse" if worse else "in doubt" if doubtful else "better",
                "before": " ".join([old.action, *old.faults]),
                "after": " ".join([new.action, *new.faults]),
            }
