"""`interp judge`"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

from interp.cli import judges, options
from interp.cli.runs import identify, reporting_broken_lines, run_and_publish
from interp.cli.terminal import say
from interp.errors import InterpError
from interp.storage import check_folder, to_json_text

Replies = Annotated[
    Path, Argument(metavar="FILE", help="A chat log, or the folder of an evaluation.")
]

_SECONDS_BETWEEN_LOG_LINES = 15


def judge(
    source: Replies,
    turns: judges.Turns = "last",
    catalog: judges.Catalog = None,
    judge_endpoint: judges.JudgeEndpoint = None,
    judge_model: judges.JudgeModel = None,
    judge_key_env: judges.JudgeKey = "OPENAI_API_KEY",
    judge_function: judges.JudgeFunction = None,
    overrides: judges.Overrides = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Give verdicts for conversations that already exist.

    With --json, a log gets one line for each reply that is judged. An evaluation's folder gets
    fresh rates, and no model is asked again.
    """
    from interp.evaluation import rejudge
    from interp.evaluation.logs import judgement

    chosen = judges.choose_judge(
        judge_endpoint, judge_model, judge_key_env, judge_function, overrides
    )
    files = [own and identify(own) for own in (source, catalog)]
    inputs = {"command": "judge", "files": files, "turns": turns, "judge": chosen.name}
    publish = partial(run_and_publish, "judge", inputs, out=out, overwrite=overwrite)
    if (source / "results.json").is_file():
        publish(lambda: rejudge(source, judge=chosen), as_json=as_json)
        return
    if out and source.resolve().is_relative_to(out.expanduser().resolve()):
        raise InterpError(f"{out} holds the log itself. Choose another folder for the verdicts.")
    on_line = _counter(echo=as_json)
    with reporting_broken_lines() as on_broken, tempfile.TemporaryDirectory() as spare:
        log = judgement.Log(source, turns=turns, catalog=catalog, on_broken=on_broken)
        spool = Path(spare) / "verdicts.jsonl"
        work = partial(judgement.tally_log, log, chosen, verdicts_file=spool, on_line=on_line)
        if not as_json:
            publish(work, as_json=False)
        elif out:
            check_folder(out, inputs, overwrite=overwrite)
            work().save(out, overwrite, inputs=inputs)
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
