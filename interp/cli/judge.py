"""`interp judge`: judge replies that already exist."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from interp.cli import options
from interp.cli.expansion import expand_flags
from interp.cli.flags import JudgeFlags, OutputFlags
from interp.cli.runs import identify, reporting_broken_lines, run_and_publish
from interp.cli.terminal import say
from interp.errors import InterpError
from interp.storage import check_folder, to_json_text

_SECONDS_BETWEEN_LOG_LINES = 15


@expand_flags()
def judge(
    source: options.Log,
    *,
    turns: options.JudgedTurns = "last",
    catalog: options.Catalog = None,
    judge_flags: JudgeFlags,
    output: OutputFlags,
) -> None:
    """Find tool misuse in conversations that already exist.

    For a chat log, it counts the faults, or with --json prints one verdict for each reply. For the
    folder of an evaluation, it judges the stored replies again and gives new rates.
    """
    from interp.evaluation import rejudge
    from interp.evaluation.logs import judgement

    chosen, out = judge_flags.load(), output.out
    files = [file and identify(file) for file in (source, catalog)]
    inputs = {"command": "judge", "files": files, "turns": turns, "judge": chosen.name}
    if (source / "results.json").is_file():
        run_and_publish("judge", inputs, lambda: rejudge(source, judge=chosen), output)
        return
    if out and source.resolve().is_relative_to(out.expanduser().resolve()):
        raise InterpError(f"{out} holds the log itself. Choose another folder for the verdicts.")
    on_line = _counter(echo=output.as_json)
    with reporting_broken_lines() as on_broken, tempfile.TemporaryDirectory() as spare:
        log = judgement.Log(source, turns=turns, catalog=catalog, on_broken=on_broken)
        spool = Path(spare) / "verdicts.jsonl"
        work = partial(judgement.tally_log, log, chosen, verdicts_file=spool, on_line=on_line)
        if not output.as_json:
            run_and_publish("judge", inputs, work, output)
        elif out:
            check_folder(out, inputs, overwrite=output.overwrite)
            work().save(out, output.overwrite, inputs=inputs)
        else:
            say(f"Judge: {chosen.name}")
            for _, verdict in log.judged(chosen):
                on_line(to_json_text(verdict.to_json()))


def _counter(*, echo: bool) -> Callable[[str], None]:
    """A log's length is not known until its end, so progress is a count."""
    done, last_said = 0, time.monotonic()

    def count(line: str) -> None:
        nonlocal done, last_said
        done += 1
        if echo:
            print(line)
        if time.monotonic() - last_said >= _SECONDS_BETWEEN_LOG_LINES:
            last_said = time.monotonic()
            say(f"Judged {done} replies")

    return count
