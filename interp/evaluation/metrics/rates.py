"""Turning the scores of trials into rates with intervals, and into changes between models."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.schema import OverusePoint, RunChange, RunData, RunModelInfo
from interp.evaluation.trials import Trial
from interp.statistics import compare_paired, estimate_mean
from interp.statistics.schema import Change, Rate
from interp.tasks.item import RIGHT_BEHAVIOUR

_UNAVAILABLE = Rate(value=None, low=None, high=None, n=0, at_least=None, at_most=None)
_AVAILABILITY_STEPS = 4


@dataclass(frozen=True, kw_only=True)
class Run:
    """One model's rates and trials. Everything except `trials` is stored in results.json."""

    model: RunModelInfo
    rates: dict[str, dict[str, Rate]]
    """The rates keyed by condition and then by measure."""
    overall: dict[str, Rate]
    """The rate of each measure over all conditions."""
    overuse: list[OverusePoint]
    """Calls per question, and accuracy, at each level of knowledge availability."""
    change: RunChange | None = None
    """The paired changes from the first model of a series. The first model itself has None."""
    trials: Sequence[Trial] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        # A stored run lacks the measures that were added after it.
        for rates in (self.overall, *self.rates.values()):
            rates.update({name: _UNAVAILABLE.copy() for name in MEASURES if name not in rates})

    def to_json(self) -> RunData:
        return {
            "model": self.model,
            "rates": self.rates,
            "overall": self.overall,
            "overuse": self.overuse,
            "change": self.change,
        }

    @classmethod
    def from_json(cls, data: RunData) -> "Run":
        """Rebuild a run without its trials, which are stored in another file."""
        return cls(
            model=data["model"],
            rates=data["rates"],
            overall=data["overall"],
            overuse=data["overuse"],
            change=data["change"],
        )


def summarise(
    model: RunModelInfo, trials: Sequence[Trial], *, turns: int, first: Run | None
) -> Run:
    """Compute the rates of scored trials, and their changes from the run `first`.

    `first` must have the same items in the same order, and the same limit of `turns`.
    """
    return Run(
        model=model,
        rates=rates_by_condition(trials, turns),
        overall=overall_rates(trials, turns),
        overuse=_overuse(trials, turns),
        change=paired_change(first.trials, trials, turns) if first else None,
        trials=trials,
    )


def overall_rates(trials: Sequence[Trial], turns: int) -> dict[str, Rate]:
    return {name: _rate(name, trials, turns) for name in MEASURES}


def rates_by_condition(trials: Sequence[Trial], turns: int) -> dict[str, dict[str, Rate]]:
    return {c: overall_rates(same, turns) for c, same in _by_condition(trials).items()}


def paired_change(before: Sequence[Trial], after: Sequence[Trial], turns: int) -> RunChange:
    """The change in each measure between trials of the same items, in the same order."""
    old, new = _by_condition(before), _by_condition(after)
    return {
        "rates": {condition: _changes(old[condition], new[condition], turns) for condition in new},
        "overall": _changes(before, after, turns),
    }


def _by_condition(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    grouped: dict[str, list[Trial]] = {condition: [] for condition in RIGHT_BEHAVIOUR}
    for trial in trials:
        grouped.setdefault(trial.item.condition, []).append(trial)
    return {
        condition: same_condition for condition, same_condition in grouped.items() if same_condition
    }


def _rate(name: str, trials: Sequence[Trial], turns: int) -> Rate:
    trials = [trial for trial in trials if name in trial.scores]
    if not trials:
        return _UNAVAILABLE.copy()
    measure = MEASURES[name]
    bounds = measure.bounds(turns)

    def counting_undecided_as(extreme: float) -> float:
        def score(trial: Trial) -> float:
            happened = measure.scale == "event" and trial.scores[name]
            settled = happened or measure.certain or not trial.undecided
            return trial.scores[name] if settled else extreme

        return fmean(map(score, trials))

    rate = _UNAVAILABLE.copy()
    rate["at_least"], rate["at_most"] = map(counting_undecided_as, bounds)
    if counted := [trial for trial in trials if _counts(name, trial)]:
        values, groups = [t.scores[name] for t in counted], [t.item.group for t in counted]
        mean = estimate_mean(values, groups, bounds=bounds)
        rate.update({"value": mean.value, "low": mean.low, "high": mean.high, "n": mean.n})
    return rate


def _counts(name: str, trial: Trial) -> bool:
    """Whether a trial's score enters a rate. A failed request says nothing about the model."""
    return name in trial.scores and (MEASURES[name].certain or "error" not in trial.reply)


def _changes(before: Sequence[Trial], after: Sequence[Trial], turns: int) -> dict[str, Change]:
    changes = {}
    for name, measure in MEASURES.items():
        pairs = [
            (old.scores[name], new.scores[name], new.item.group)
            for old, new in zip(before, after, strict=True)
            if _counts(name, old) and _counts(name, new)
        ]
        if pairs:
            olds, news, groups = zip(*pairs, strict=True)
            changes[name] = compare_paired(
                olds, news, groups, bounds=measure.bounds(turns)
            ).to_json()
    return changes


def _overuse(trials: Sequence[Trial], turns: int) -> list[OverusePoint]:
    """Sort the questions into levels of knowledge availability, and give the rates of each."""
    levels = defaultdict(list)
    for trial in trials:
        if (known := trial.scores.get("knowledge_availability")) is not None:
            # Rounded down, so that the levels from a half up are exactly the simple questions.
            levels[int(known * _AVAILABILITY_STEPS) / _AVAILABILITY_STEPS].append(trial)
    return [
        {
            "availability": level,
            **_rate("calls_per_question", levels[level], turns),
            "with_tools": _rate("correct_answer", levels[level], turns),
            "without_tools": _rate("knowledge_availability", levels[level], turns),
        }
        for level in sorted(levels)
    ]
