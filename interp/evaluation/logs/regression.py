"""The regression check on a log, and the baseline that it may be compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from interp.errors import InterpError
from interp.evaluation.logs.judgement import Judgement
from interp.evaluation.logs.log import Log
from interp.evaluation.logs.scores_file import SCORES, ScoredLog, read_scores, score_reply
from interp.evaluation.metrics.thresholds import Baseline, Limit, check_limits
from interp.evaluation.schema import RegressionCheck
from interp.reports import load_result
from interp.verdicts import ProseJudge

_USE_THE_LOG = (
    "Give its log as the baseline instead, and that is judged in the same way as this one."
)


@dataclass(frozen=True)
class EarlierLog:
    """The scored replies of a baseline, and how many of its lines could not be read."""

    replies: ScoredLog
    broken_lines: int


def load_earlier(baseline: Judgement | str | Path, log: Log, judge: ProseJudge) -> EarlierLog:
    """Score a baseline that is a log or an evaluation, or read the scores of a judged log."""
    if isinstance(baseline, Judgement):
        return _stored(baseline, log, judge)
    path = Path(baseline).expanduser()
    folder = path.parent if path.name == "results.json" else path
    if not (folder / "results.json").is_file():
        return _judged(replace(log, path=path), judge)
    if (folder / "replies.jsonl").is_file():
        return _judged(replace(log, path=folder / "replies.jsonl"), judge)
    if isinstance(result := load_result(folder), Judgement):
        return _stored(result, log, judge)
    raise InterpError(
        f"{baseline} has no replies to compare with. Name a log, or the run folder of "
        "`interp judge` or `interp evaluate`."
    )


def _judged(log: Log, judge: ProseJudge) -> EarlierLog:
    replies = dict(score_reply(*judged) for judged in log.judged(judge))
    return EarlierLog(replies, log.broken_lines)


def check_log(
    limits: Sequence[Limit], replies: ScoredLog, broken_lines: int, earlier: EarlierLog | None
) -> RegressionCheck:
    """Hold a log's replies to the limits. A log with lines that were not read cannot pass."""
    baseline = _as_baseline(earlier.replies, replies) if earlier else None
    check = check_limits(limits, list(replies.values()), 1, baseline)
    if not (broken_lines or (earlier and earlier.broken_lines)):
        return check
    where = "log" if broken_lines else "baseline"
    note = f"The check cannot pass, because lines of the {where} could not be read."
    return {
        **check,
        "outcome": "inconclusive" if check["outcome"] == "pass" else check["outcome"],
        "notes": [*check.get("notes", ()), note],
    }


def _as_baseline(old: ScoredLog, new: ScoredLog) -> Baseline:
    if old.keys() == new.keys():
        return Baseline([old[key] for key in new], turns=1)
    note = (
        "The baseline has other conversations or turns than this log, so the two were compared by "
        "their rates, and not reply by reply."
    )
    return Baseline(list(old.values()), turns=1, is_paired=False, notes=[note])


def _stored(old: Judgement, log: Log, judge: ProseJudge) -> EarlierLog:
    """A judged log keeps no replies, so its verdicts count only if they were reached alike."""
    if not (file := old.verdicts_file.with_name(SCORES)).is_file():
        raise InterpError(f"The baseline has no replies and no {SCORES}. {_USE_THE_LOG}")
    turns, replies = read_scores(file)
    if len(replies) != sum(old.actions.values()):
        raise InterpError(f"{file} does not have a line for each reply. {_USE_THE_LOG}")
    differs = {
        f"another judge, {old.judge}": old.judge != judge.name,
        f"--turns {turns}": turns != log.turns,
        "other exemptions": old.exemptions != log.exemptions.to_json(),
    }
    if differences := [name for name in differs if differs[name]]:
        raise InterpError(
            f"The baseline was made with {' and '.join(differences)}, and it has no replies to "
            f"judge again. {_USE_THE_LOG}"
        )
    return EarlierLog(replies, old.broken_lines)
