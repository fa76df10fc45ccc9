"""`interp judge`"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from interp.cli import options
from interp.cli.runs import identify, run_and_publish
from interp.cli.terminal import say
from interp.errors import InterpError
from interp.storage import check_folder, to_json_text

if TYPE_CHECKING:
    from interp.verdicts import ProseJudge

JudgeEndpoint = Annotated[
    str | None,
    Option("--judge-endpoint", metavar="URL", help="Judge prose with a served language model."),
]
JudgeModel = Annotated[
    str | None, Option("--judge-model", metavar="NAME", help="That model's name.")
]
JudgeKey = Annotated[
    str, Option("--judge-key-env", metavar="NAME", help="The variable that holds its key.")
]

_SECONDS_BETWEEN_LOG_LINES = 15


def judge(
    source: Annotated[
        Path, Argument(metavar="FILE", help="A chat log, or the folder of an evaluation.")
    ],
    judge_endpoint: JudgeEndpoint = None,
    judge_model: JudgeModel = None,
    judge_key_env: JudgeKey = "OPENAI_API_KEY",
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Give verdicts for conversations that already exist.

    With --json, a log gets one line for each conversation. An evaluation's folder gets fresh
    rates, and no model is asked again.
    """
    from interp.evaluation import judgement, rejudge

    chosen = choose_judge(judge_endpoint, judge_model, judge_key_env)
    inputs = {"command": "judge", "source": identify(source), "judge": chosen.name}
    publish = partial(run_and_publish, "judge", inputs, out=out, overwrite=overwrite)
    if (source / "results.json").is_file():
        publish(lambda: rejudge(source, judge=chosen), as_json=as_json)
        return
    if out and source.resolve().is_relative_to(out.expanduser().resolve()):
        raise InterpError(f"{out} holds the log itself. Choose another folder for the verdicts.")
    on_line = _counter(echo=as_json)
    if as_json and out is None:
        say(f"Judge: {chosen.name}")
        for verdict in judgement.judge(source, judge=chosen):
            on_line(to_json_text(verdict.to_json()))
        return
    with tempfile.TemporaryDirectory() as spare:
        spool = Path(spare) / "verdicts.jsonl"
        work = partial(judgement.tally_log, source, chosen, verdicts_file=spool, on_line=on_line)
        if out and as_json:
            check_folder(out, inputs, overwrite=overwrite)
            work().save(out, overwrite, inputs=inputs)
        else:
            publish(work, as_json=False)


def choose_judge(url: str | None, model: str | None, key_env: str) -> "ProseJudge":
    from interp.verdicts import LLMJudge, default_judge

    if url is None and model is None:
        return default_judge()
    if url is None or model is None:
        raise InterpError("--judge-endpoint and --judge-model go together. Give both or neither.")
    return LLMJudge(url, model, key_env=key_env)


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
            say(f"Judged {done} conversations")

    return count
