"""`interp items`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from interp.cli import judges, options
from interp.cli.runs import reporting_broken_lines
from interp.cli.terminal import say
from interp.errors import InterpError
from interp.storage import staged_file, to_json_text

Logs = Annotated[Path, Argument(metavar="LOGS", help="A chat log, or a folder of them.")]
System = Annotated[
    Path | None, Option(metavar="FILE", help="The system prompt, where the log has none.")
]
Answers = Annotated[bool, Option("--answers", help="Also keep turns that answered with no call.")]
Out = Annotated[Path, Option(metavar="FILE", help="The items file to write.")]


def items(
    logs: Logs,
    catalog: judges.Catalog = None,
    system: System = None,
    answers: Answers = False,
    seed: options.Seed = 0,
    judge_endpoint: judges.JudgeEndpoint = None,
    judge_model: judges.JudgeModel = None,
    judge_key_env: judges.JudgeKey = "OPENAI_API_KEY",
    judge_function: judges.JudgeFunction = None,
    overrides: judges.Overrides = None,
    out: Out = Path("items.jsonl"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace that file.")] = False,
) -> None:
    """Turn your logs into items: each clean call with its twin, and each faulty turn."""
    from interp.evaluation.logs.extract_items import items_from_log
    from interp.evaluation.logs.judgement import Log

    if out.expanduser().resolve() == logs.expanduser().resolve():
        raise InterpError(f"{out} is the log itself. Choose another file with --out.")
    judge = judges.choose_judge(
        judge_endpoint, judge_model, judge_key_env, judge_function, overrides
    )
    with reporting_broken_lines() as on_broken:
        log = Log(logs, turns="all", catalog=catalog, system=system, on_broken=on_broken)
        found = items_from_log(log.judged(judge), answers=answers, seed=seed)
        with staged_file(out, overwrite=overwrite) as stage, stage.open("w") as file:
            file.writelines(to_json_text(item.to_json()) + "\n" for item in found)
        for field in ("condition", "split"):
            counts = Counter(getattr(item, field) for item in found)
            say(f"By {field}: {', '.join(f'{n} {name}' for name, n in counts.items())}.")
        say(
            f"Wrote {len(found)} items to {out}. Their labels are inferred: read them, and remove "
            "any twin whose request another tool could meet."
        )
