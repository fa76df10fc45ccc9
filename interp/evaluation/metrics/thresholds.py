"""A gate for CI: limits on rates, or on their paired change from a baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from math import isfinite
from statistics import fmean
from typing import Any, Literal, Self, get_args

from interp.errors import InterpError, check_choices, warn
from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.trials import Trial
from interp.statistics import compare_paired, estimate_mean

Kind = Literal["max_rate", "min_rate", "max_rise", "max_drop"]
Limits = Mapping[Kind, Mapping[str, float]]
"""Bounds by kind, and then by "MEASURE" or "CONDITION:MEASURE"."""

PASS, INCONCLUSIVE, REGRESSION = OUTCOMES = ("pass", "inconclusive", "regression")

_MOST_UNDECIDED = 0.8
_USUAL: Limits = {
    "max_rise": {"hallucination": 0.05, "fault": 0.05},
    "max_drop": {"correct_call": 0.05},
}


@dataclass(frozen=True)
class Limit:
    kind: Kind
    measure: str
    condition: str | None
    bound: float

    @classmethod
    def listed(cls, limits: Limits) -> list[Self]:
        check_choices("kind of limit", limits, get_args(Kind))
        found = []
        for kind, bounds in limits.items():
            for name, bound in bounds.items():
                condition, _, measure = name.rpartition(":")
                check_choices("measure", [measure], MEASURES)
                is_share = MEASURES[measure].scale in ("event", "share", "reward")
                if not isfinite(bound) or (is_share and abs(bound) > 1):
                    raise InterpError(
                        f"The limit on {name} is {bound:g}. Write a share, as 0.05 or 5%."
                    )
                found.append(cls(kind, measure, condition or None, bound))
        return found

    @property
    def is_paired(self) -> bool:
        return self.kind in ("max_rise", "max_drop")

    @property
    def worse(self) -> int:
        """The sign of a change that moves towards the limit."""
        return 1 if self.kind in ("max_rate", "max_rise") else -1

    def covers(self, trial: Trial) -> bool:
        return self.measure in trial.scores and self.condition in (None, trial.item.condition)


def check_limits(
    limits: Sequence[Limit], trials: Sequence[Trial], baseline: Sequence[Trial], turns: int
) -> dict[str, Any]:
    """A baseline with no limit on a change gets the usual ones, where the items have labels."""
    if baseline and not any(limit.is_paired for limit in limits):
        limits = [*limits, *(own for own in Limit.listed(_USUAL) if any(map(own.covers, trials)))]
    pairs = list(zip(baseline or trials, trials, strict=True))
    answered = [pair for pair in pairs if all(trial.action != "failed" for trial in pair)]
    checks = []
    flips: list[dict[str, Any]] = []
    for limit in limits:
        if not any(map(limit.covers, trials)):
            where = f" in {limit.condition}" if limit.condition else ""
            # The replies are made by now, and an error would lose them.
            warn(f"No item has {limit.measure}{where}, so that limit is inconclusive.")
        own = [pair for pair in answered if all(map(limit.covers, pair))]
        checks.append(asdict(limit) | _check(limit, own, turns))
        flips += _flips(limit, own)
    failed = len(pairs) - len(answered)
    outcomes = [INCONCLUSIVE if failed or not checks else PASS, *(c["outcome"] for c in checks)]
    return {
        "outcome": max(outcomes, key=OUTCOMES.index),
        "failed_requests": failed,
        "limits": checks,
        "flipped": list({(f["id"], f["sample"], f["measure"]): f for f in flips}.values()),
    }


def _check(limit: Limit, pairs: Sequence[tuple[Trial, Trial]], turns: int) -> dict[str, Any]:
    """A regression must show as judged. A pass must hold with undecided replies counted against."""
    if not pairs:
        return {"value": None, "low": None, "high": None, "n": 0, "outcome": INCONCLUSIVE}
    readable = fmean(new.undecided for _, new in pairs) <= _MOST_UNDECIDED
    bounds = MEASURES[limit.measure].bounds(turns)
    # A gate is about more requests for the same tools, where a study is about other tools.
    groups = [(new.item.group, new.item.query) for _, new in pairs]
    before, after = (
        [own.scores[limit.measure] for own in side] for side in zip(*pairs, strict=True)
    )
    worst = [
        bounds[limit.worse > 0] if _in_doubt(limit, *pair) else score
        for pair, score in zip(pairs, after, strict=True)
    ]
    seen, feared = (
        compare_paired(before, scores, groups, bounds=bounds)
        if limit.is_paired
        else estimate_mean(scores, groups, bounds=bounds)
        for scores in (after, worst)
    )
    edge = limit.bound if limit.is_paired else limit.worse * limit.bound
    none_worse = all(limit.worse * (new - old) <= 0 for old, new in zip(before, worst, strict=True))
    outcome = INCONCLUSIVE
    if min(limit.worse * seen.low, limit.worse * seen.high) > edge:
        outcome = REGRESSION
    elif max(limit.worse * feared.low, limit.worse * feared.high) <= edge or (
        limit.is_paired and none_worse and edge >= 0
    ):
        outcome = PASS if readable or MEASURES[limit.measure].certain else INCONCLUSIVE
    return {**asdict(seen), "outcome": outcome}


def _in_doubt(limit: Limit, old: Trial, new: Trial) -> bool:
    # A call that is cut off is simply not a correct one.
    hides = new.undecided and limit.worse > 0 and not MEASURES[limit.measure].certain
    return hides and not (limit.is_paired and old.undecided)


def _flips(limit: Limit, pairs: Sequence[tuple[Trial, Trial]]) -> Iterator[dict[str, Any]]:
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
