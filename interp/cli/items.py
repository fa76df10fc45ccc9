"""`interp items`: make items from chat logs."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from interp.cli import options
from interp.cli.expansion import expand_flags
from interp.cli.flags import JudgeFlags
from interp.cli.runs import reporting_broken_lines
from interp.cli.terminal import say
from interp.errors import InterpError
from interp.storage import staged_file, to_json_text

Logs = Annotated[Path, Argument(metavar="LOGS", help="A chat log, or a folder of them.")]
System = Annotated[
    Path | None, Option(metavar="FILE", help="The system prompt, for a log that has none.")
]
Answers = Annotated[
    bool, Option("--answers", help="Also keep the turns that were answered without a call.")
]
Out = Annotated[Path, Option(metavar="FILE", help="The items file to write.")]


@expand_flags()
def items(
    logs: Logs,
    *,
    catalog: options.Catalog = None,
    system: System = None,
    answers: Answers = False,
    seed: options.Seed = 0,
    judge_flags: JudgeFlags,
    out: Out = Path("items.jsonl"),
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace that file if it exists.")
    ] = False,
) -> None:
    """Turn your chat logs into items for the other commands.

    Each correct call gives an item and its twin, which is the same request without the tool that it
    needs. Each turn with a fault gives an item too.
    """
    from interp.evaluation.logs.extract_items import items_from_log
    from interp.evaluation.logs.judgement import Log

    if out.expanduser().resolve() == logs.expanduser().resolve():
        raise InterpError(f"{out} is the log itself. Choose another file with --out.")
    judge = judge_flags.load()
    with reporting_broken_lines() as on_broken:
        log = Log(logs, turns="all", catalog=catalog, system=system, on_broken=on_broken)
        extracted = items_from_log(log.judged(judge), answers=answers, seed=seed)
        with staged_file(out, overwrite=overwrite) as stage, stage.open("w") as file:
            file.writelines(to_json_text(item.to_json()) + "\n" for item in extracted)
        for field in ("condition", "split"):
            counts = Counter(getattr(item, field) for item in extracted)
            say(f"By {field}: {', '.join(f'{n} {name}' for name, n in counts.items())}.")
        say(
            f"Wrote {len(extracted)} items to {out}. Their labels are inferred: read them, and "
            "remove any twin whose request another tool could meet."
        )
