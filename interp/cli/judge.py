"""`interp judge`: judge replies that already exist."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from interp.cli import options
from interp.cli.checks import Junit, LimitFlags, check_junit, exit_with_outcome, save_junit
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ExemptionFlags, JudgeFlags, OutputFlags, RedactionFlags
from interp.cli.runs import (
    check_run_folder,
    identify,
    identify_judge,
    if_given,
    reporting_broken_lines,
    run_and_publish,
)
from interp.cli.terminal import say
from interp.errors import InterpError
from interp.storage import to_json_text, to_plain

if TYPE_CHECKING:
    from interp.evaluation import Evaluation, Judgement
    from interp.verdicts import Verdict

Baseline = Annotated[
    Path | None,
    Option(
        metavar="LOG_OR_RUN",
        help="An earlier log, or the folder of an earlier run, which the regression check "
        "compares this one with.",
    ),
]

_SECONDS_BETWEEN_LOG_LINES = 15


@expand_flags()
def judge(
    source: options.Log,
    *,
    turns: options.JudgedTurns = "last",
    catalog: options.Catalog = None,
    judge_flags: JudgeFlags,
    exemption_flags: ExemptionFlags,
    redaction_flags: RedactionFlags,
    baseline: Baseline = None,
    limit_flags: LimitFlags,
    junit: Junit = None,
    output: OutputFlags,
) -> None:
    """Find tool misuse in conversations that already exist.

    For a chat log, it counts the faults, or with --json prints one verdict for each reply. For the
    folder of an evaluation, it judges the stored replies again and gives new rates.

    With --baseline or a limit such as --max-rate, it is also a regression check for CI. It then
    exits with status 3 for a regression, and 4 if the evidence is inconclusive.
    """
    from interp.evaluation import rejudge
    from interp.evaluation.logs.api import LogVerdicts
    from interp.evaluation.logs.log import Log
    from interp.evaluation.report.summary import summarise_regression_check
    from interp.verdicts.custom import warn_of_unused_overrides

    chosen, out = judge_flags.load(), output.out
    exemptions, limits, redact = (
        exemption_flags.load(),
        limit_flags.parse(),
        redaction_flags.parse(),
    )
    inputs = {
        "command": "judge",
        "files": [file and identify(file) for file in (source, catalog)],
        "turns": turns,
        "judge": identify_judge(chosen),
        **exemptions.to_json(),
        **if_given(baseline=baseline and identify(baseline), limits=limits, redact=redact),
    }
    read = [source, catalog, baseline, *judge_flags.files()]
    check_junit(junit, read, overwrite=output.overwrite)

    def judge_again() -> "Evaluation":
        if redact:
            raise InterpError(
                "An evaluation keeps its replies whole, so it cannot be redacted. For a redacted "
                f"report, judge {source / 'replies.jsonl'} as a log."
            )
        keywords = exemption_flags.keywords()
        return rejudge(source, judge=chosen, baseline=baseline, limits=limits, **keywords)

    def judge_log() -> "Judgement":
        verdicts = LogVerdicts(log, chosen, baseline=baseline, limits=limits, redact=redact)
        _follow(verdicts, echo=output.as_json)
        return verdicts.summary()

    result: Evaluation | Judgement
    log = Log(source, turns=turns, catalog=catalog, exemptions=exemptions)
    with reporting_broken_lines(log) as log:
        if (source / "results.json").is_file():
            # The result keeps every reply, so it may replace its source. Only a Path is guarded.
            inputs["files"] = [to_plain(identify(source)), catalog and identify(catalog)]
            result = run_and_publish("judge", inputs, judge_again, output)
        elif not output.as_json:
            result = run_and_publish("judge", inputs, judge_log, output)
        else:
            if out:
                check_run_folder(out, inputs, overwrite=output.overwrite)
            say(f"Judge: {chosen.name}")
            result = judge_log()
            if out:
                result.save(out, output.overwrite, inputs=inputs)
            if result.gate:
                say("\n".join(summarise_regression_check(result.gate)))
        warn_of_unused_overrides(chosen)
        save_junit(result, junit, overwrite=output.overwrite)
    exit_with_outcome(result)


def _follow(verdicts: "Iterable[Verdict]", *, echo: bool) -> None:
    """Print each verdict if asked to. A log's length is not known, so progress is a count."""
    last_said = time.monotonic()
    for done, verdict in enumerate(verdicts, 1):
        if echo:
            print(to_json_text(verdict.to_json()))
        if time.monotonic() - last_said >= _SECONDS_BETWEEN_LOG_LINES:
            last_said = time.monotonic()
            say(f"Judged {done} replies")
