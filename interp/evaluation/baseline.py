"""Reading the earlier evaluation that a regression check compares a new one with."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from interp.errors import InterpError
from interp.evaluation.exemptions import EXEMPTION_KEYS
from interp.evaluation.metrics.measures import judged, score_trial
from interp.evaluation.metrics.scored import Scored
from interp.evaluation.metrics.thresholds import Baseline, Limit, check_has_baseline
from interp.evaluation.result import Evaluation
from interp.evaluation.trials import Trial
from interp.reports import load_result
from interp.tasks import Item
from interp.verdicts import ProseJudge
from interp.verdicts.custom import lasting_name
from interp.verdicts.tool_names import listed_in


def load_baseline(
    baseline: Evaluation | str | Path | None,
    limits: Sequence[Limit],
    items: Sequence[Item],
    fingerprint: str,
    judge: ProseJudge,
    samples: int,
) -> Baseline | None:
    """Read the baseline, and refuse one whose trials cannot be paired with those of this run.

    Both runs must be judged alike. So the baseline's replies are judged again if it had another
    version of the local judge, or other exemptions than `items` have.
    """
    check_has_baseline(limits, baseline)
    if baseline is None:
        return None
    old = with_replies(baseline)
    differs = {
        "other items": old.items["fingerprint"] != fingerprint,
        f"another judge, {old.judge}": lasting_name(old.judge) != lasting_name(judge.name),
        "another number of samples": old.settings["samples"] != samples,
    }
    if differences := [name for name in differs if differs[name]]:
        raise InterpError(
            f"The baseline has {' and '.join(differences)}, so a change would mean nothing. Use "
            "the same options for both, or make the baseline again."
        )
    trials, by_id = old.runs[-1].trials, {item.id: item for item in items}
    notes = []
    if old.judge != judge.name:
        notes.append(
            f"The baseline was judged by {old.judge}, so its stored replies were judged again by "
            f"{judge.name}."
        )
    if any(_exemptions(trial.item) != _exemptions(by_id[trial.item.id]) for trial in trials):
        notes.append(
            "The baseline had other exemptions, so its stored replies were judged again with those "
            "of this run."
        )
    if notes:
        trials = judged([_marked_like(by_id[trial.item.id], trial) for trial in trials], judge)
    else:
        # The stored verdicts are kept. Scoring them again adds any measure that the file lacks.
        trials = [replace(trial, scores=score_trial(trial)) for trial in trials]
    return Baseline(list(map(Scored.of, trials)), old.settings["turns"], notes=notes)


def unmarked(item: Item) -> Item:
    """The item as it enters a fingerprint: without `is_error`, which stored runs may lack."""
    messages = tuple({key: m[key] for key in m if key != "is_error"} for m in item.messages)
    return replace(item, messages=messages)


def with_replies(saved: Evaluation | str | Path) -> Evaluation:
    old = saved if isinstance(saved, Evaluation) else load_result(saved)
    if not isinstance(old, Evaluation) or not old.runs[0].trials:
        name = "The evaluation" if isinstance(saved, Evaluation) else saved
        raise InterpError(
            f"{name} has no replies to judge or compare. Name the folder of an evaluation, with "
            "its replies.jsonl."
        )
    return old


def _exemptions(item: Item) -> dict[str, list[str]]:
    return {key: sorted(listed_in(item, key)) for key in EXEMPTION_KEYS}


def _marked_like(item: Item, trial: Trial) -> Trial:
    """Give a stored trial the item's exemptions, and its marks on the results that failed."""
    results = (message for message in item.messages if message["role"] == "tool")
    messages = tuple(next(results, m) if m["role"] == "tool" else m for m in trial.item.messages)
    metadata = trial.item.metadata | _exemptions(item)
    return trial.with_item(replace(trial.item, messages=messages, metadata=metadata))
