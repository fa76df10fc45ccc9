"""`judge`: give a verdict on each reply in a log, and hold the log to limits."""

import shutil
import tempfile
import weakref
from collections.abc import Generator, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from interp.errors import InterpError, warn
from interp.evaluation.exemptions import Exemptions
from interp.evaluation.logs.judgement import VERDICTS, Judgement
from interp.evaluation.logs.log import Log
from interp.evaluation.logs.redaction import Redactor
from interp.evaluation.logs.regression import check_log, load_earlier
from interp.evaluation.logs.scores_file import (
    SCORES,
    header_line,
    read_scores,
    score_line,
    score_reply,
)
from interp.evaluation.logs.tally import Tally
from interp.evaluation.metrics.thresholds import Limit, Limits, check_has_baseline
from interp.storage import to_json_text
from interp.tasks.readers.logs import Turns
from interp.verdicts import Fault, Judge, Verdict, as_judge


def judge(
    log: str | Path,
    *,
    turns: Turns = "last",
    catalog: str | Path | None = None,
    judge: Judge = None,
    exempt_tools: Iterable[str] = (),
    ignore_faults: Iterable[Fault] = (),
    baseline: Judgement | str | Path | None = None,
    limits: Limits | None = None,
    redact: bool | Iterable[str] = False,
) -> "LogVerdicts":
    """Give a verdict for each conversation in a log, in order.

    The log may have any format that `read_conversations` reads. A line that cannot be read gives a
    warning, and the rest is still judged.

    Args:
        log: The path of the log.
        turns: Which assistant turns to judge. "last" judges the last one of each conversation, and
            "all" judges every one against the messages before it.
        catalog: A file of the tools that were offered, for conversations that do not list them.
        judge: What labels the prose in replies: a `ProseJudge`, or a function of (item, text).
            The default is the local judge.
        exempt_tools: The tools whose calls are never faults, as names or patterns like "log_*".
        ignore_faults: The kinds of fault to switch off, such as "repeated_call".
        baseline: What a regression check compares this log with. It is another log, which is
            judged in the same way, or an earlier `Judgement`, or the folder of one.
        limits: The limits of the regression check, as in `evaluate`.
        redact: Whether to replace e-mail and IP addresses, long numbers and keys in the verdicts
            and the summary. A list of regular expressions replaces their matches as well.

    Returns:
        A generator of verdicts, which reads the log as it goes. Its method `summary()` judges
        whatever is left and returns a `Judgement`, whose `gate` is the regression check.

    Raises:
        InterpError: If a limit, fault or pattern is not valid. During iteration, if the log,
            the catalog or the baseline cannot be used.

    Example:
        ```python
        verdicts = interp.judge("logs.jsonl", turns="all", limits={"max_rate": {"fault": 0.05}})
        for verdict in verdicts:
            if verdict.faults:
                print(verdict.id, verdict.turn, verdict.reasons)
        print(verdicts.summary().gate["outcome"])
        ```
    """
    source = Log(
        Path(log),
        turns=turns,
        catalog=catalog,
        exemptions=Exemptions.of(exempt_tools, ignore_faults),
        on_broken=lambda error: warn(str(error)),
    )
    return LogVerdicts(source, judge, baseline=baseline, limits=limits, redact=redact)


class LogVerdicts(Generator[Verdict, None, None]):
    """The verdicts of a log as they are made, and then their summary."""

    def __init__(
        self,
        log: Log,
        judge: Judge,
        *,
        baseline: Judgement | str | Path | None,
        limits: Limits | None,
        redact: bool | Iterable[str],
    ) -> None:
        listed = Limit.listed(limits or {})
        check_has_baseline(listed, baseline)
        self._verdicts = _judge_log(log, judge, baseline, listed, Redactor.of(redact))
        self._summary: Judgement | None = None

    def send(self, value: None) -> Verdict:
        try:
            return self._verdicts.send(value)
        except StopIteration as stop:
            self._summary = self._summary or stop.value
            raise StopIteration from None

    def throw(self, *error: Any) -> Verdict:
        return self._verdicts.throw(*error)

    def summary(self) -> Judgement:
        """Judge whatever is left of the log, and return the summary of all of it."""
        for _ in self:
            pass
        if self._summary is None:
            raise InterpError("Judging stopped before the end of the log. Call `judge` again.")
        return self._summary


def _judge_log(
    log: Log,
    judge: Judge,
    baseline: Judgement | str | Path | None,
    limits: list[Limit],
    redactor: Redactor | None,
) -> Generator[Verdict, None, Judgement]:
    judge, tally = as_judge(judge), Tally(redactor)
    earlier = None if baseline is None else load_earlier(baseline, log, judge)

    # The verdicts go to files, so that memory does not grow with the log.
    folder = Path(tempfile.mkdtemp(prefix="interp-verdicts-"))
    try:
        with (folder / VERDICTS).open("w") as verdicts, (folder / SCORES).open("w") as scores:
            scores.write(header_line(log.turns))
            for conversation, verdict in log.judged(judge):
                shown = redactor.verdict(verdict) if redactor else verdict
                key, scored = score_reply(conversation, replace(verdict, id=shown.id))
                scores.write(score_line(key, scored))
                verdicts.write(to_json_text(shown.to_json()) + "\n")
                tally.add(conversation, shown)
                yield shown
        summary = tally.summary(log, judge.name, folder / VERDICTS)
        if limits or earlier:
            _, replies = read_scores(folder / SCORES)
            summary = replace(summary, gate=check_log(limits, replies, log.broken_lines, earlier))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(summary, shutil.rmtree, folder, ignore_errors=True)
    return summary
