"""The regression check for CI, which holds rates, or their changes from a baseline, to limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from statistics import fmean
from typing import Self, get_args

from interp.errors import InterpError, check_choices, warn
from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.schema import (
    CheckOutcome,
    FlippedItem,
    LimitCheck,
    LimitData,
    LimitKind,
    RegressionCheck,
)
from interp.evaluation.trials import Trial
from interp.statistics import compare_paired, estimate_mean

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
    """The scored trials of an earlier run, and the most turns that it allowed."""

    trials: Sequence[Trial]
    turns: int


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

    def to_json(self) -> LimitData:
        return {
            "kind": self.kind,
            "measure": self.measure,
            "condition": self.condition,
            "bound": self.bound,
        }

    def covers(self, trial: Trial) -> bool:
        return self.measure in trial.scores and self.condition in (None, trial.item.condition)


def check_limits(
    limits: Sequence[Limit], trials: Sequence[Trial], turns: int, baseline: Baseline | None
) -> RegressionCheck:
    """Hold the trials of a run, which allowed this many turns, to each limit.

    If there is a baseline but no limit on a change, the default limits are added wherever the
    items have the labels for them.
    """
    if baseline and not any(limit.is_paired for limit in limits):
        defaults = Limit.listed(_DEFAULT_LIMITS)
        limits = [*limits, *(limit for limit in defaults if any(map(limit.covers, trials)))]
    # Without a baseline each trial is paired with itself, so nothing flips.
    baseline = baseline or Baseline(trials, turns)
    pairs = list(zip(baseline.trials, trials, strict=True))
    answered = [pair for pair in pairs if all(trial.action != "failed" for trial in pair)]
    checks = []
    flips: list[FlippedItem] = []
    for limit in limits:
        if not any(map(limit.covers, trials)):
            where = f" in {limit.condition}" if limit.condition else ""
            # The replies are made by now, and an error would lose them.
            warn(f"No item has {limit.measure}{where}, so that limit is inconclusive.")
        covered = [pair for pair in answered if all(map(limit.covers, pair))]
        checks.append(_check_limit(limit, covered, baseline.turns, turns))
        flips += _flips(limit, covered)
    failed = len(pairs) - len(answered)
    at_best: CheckOutcome = "inconclusive" if failed or not checks else "pass"
    outcomes = [at_best, *(check["outcome"] for check in checks)]
    return {
        "outcome": max(outcomes, key=_BEST_TO_WORST.index),
        "failed_requests": failed,
        "limits": checks,
        "flipped": list({(f["id"], f["sample"], f["measure"]): f for f in flips}.values()),
    }


def _check_limit(
    limit: Limit, pairs: Sequence[tuple[Trial, Trial]], old_turns: int, new_turns: int
) -> LimitCheck:
    """Decide one limit from pairs of an old and a new trial.

    It is a regression if the whole interval of the judged scores is beyond the bound. It is a pass
    if the interval stays within the bound even when undecided replies get the worst score.
    """
    if not pairs:
        return {
            **limit.to_json(),
            "value": None,
            "low": None,
            "high": None,
            "n": 0,
            "outcome": "inconclusive",
        }
    measure = MEASURES[limit.measure]
    old_bounds, new_bounds = measure.bounds(old_turns), measure.bounds(new_turns)
    # The two runs may allow different scores, and a change can span the ranges of both.
    joint_bounds = (min(old_bounds[0], new_bounds[0]), max(old_bounds[1], new_bounds[1]))
    # A study generalises to other tools, but this check only to other requests for the same tools.
    groups = [(new.item.group, new.item.query) for _, new in pairs]
    before, after = (
        [trial.scores[limit.measure] for trial in side] for side in zip(*pairs, strict=True)
    )
    worst = [
        new_bounds[limit.worse > 0] if _in_doubt(limit, *pair) else score
        for pair, score in zip(pairs, after, strict=True)
    ]
    as_judged, at_worst = (
        compare_paired(before, scores, groups, bounds=joint_bounds)
        if limit.is_paired
        else estimate_mean(scores, groups, bounds=new_bounds)
        for scores in (after, worst)
    )
    edge = limit.bound if limit.is_paired else limit.worse * limit.bound
    none_worse = all(limit.worse * (new - old) <= 0 for old, new in zip(before, worst, strict=True))
    outcome: CheckOutcome = "inconclusive"
    if min(limit.worse * as_judged.low, limit.worse * as_judged.high) > edge:
        outcome = "regression"
    elif max(limit.worse * at_worst.low, limit.worse * at_worst.high) <= edge or (
        limit.is_paired and none_worse and edge >= 0
    ):
        readable = fmean(new.undecided for _, new in pairs) <= _MOST_UNDECIDED
        outcome = "pass" if readable or measure.certain else "inconclusive"
    return {**limit.to_json(), **as_judged.to_json(), "outcome": outcome}


def _in_doubt(limit: Limit, old: Trial, new: Trial) -> bool:
    """Whether the new reply is undecided and could hide a score that breaks the limit."""
    # Only an upper limit is affected: a call that is cut off already counts as not correct.
    hides = new.undecided and limit.worse > 0 and not MEASURES[limit.measure].certain
    return hides and not (limit.is_paired and old.undecided)


def _flips(limit: Limit, pairs: Sequence[tuple[Trial, Trial]]) -> Iterator[FlippedItem]:
    for old, new in pairs:
        before, after = old.scores[limit.measure], new.scores[limit.measure]
        doubtful = new.undecided > old.undecided and _in_doubt(limit, old, new)
        if before != after or doubtful:
            worse = limit.worse * (after - before) > 0
            yield {
                "id": new.item.id,
                "sample": new.sample,
                "measure": limit.measure,
                "change": "worse" if worse else "in doubt" if doubtful else "better",
                "before": " ".join([old.action, *sorted(old.faults)]),
                "after": " ".join([new.action, *sorted(new.faults)]),
            }
