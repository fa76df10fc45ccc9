"""`interp review`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from interp.cli import judges, options
from interp.cli.judge import Replies
from interp.cli.runs import identify, reporting_broken_lines, run_and_publish
from interp.cli.terminal import say

Size = Annotated[int, Option(min=1, max=100_000, metavar="N", help="Replies in the sample.")]
Labels = Annotated[Path | None, Option(metavar="CSV", help="The sample, with your labels.")]
Out = Annotated[
    Path | None, Option(metavar="PATH", help="By default sample.csv; with --labels, a run folder.")
]


def review(
    source: Replies,
    size: Size = 100,
    labels: Labels = None,
    turns: judges.Turns = "last",
    catalog: judges.Catalog = None,
    seed: options.Seed = 0,
    judge_endpoint: judges.JudgeEndpoint = None,
    judge_model: judges.JudgeModel = None,
    judge_key_env: judges.JudgeKey = "OPENAI_API_KEY",
    judge_function: judges.JudgeFunction = None,
    out: Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Draw a blind sample of replies to label, or set your labels against the judge's."""
    from interp.evaluation.logs.judgement import Log
    from interp.evaluation.logs.review import CHOICES, measure_agreement, read_sheet, write_sample

    judge = judges.choose_judge(judge_endpoint, judge_model, judge_key_env, judge_function)
    path = source / "replies.jsonl" if (source / "results.json").is_file() else source
    with reporting_broken_lines() as on_broken:
        judged = Log(path, turns=turns, catalog=catalog, on_broken=on_broken).judged(judge)
        if labels is None:
            sheet = out or Path("sample.csv")
            count = write_sample(judged, sheet, size, seed=seed, overwrite=overwrite)
            say(f"Wrote {count} replies to {sheet}. Label each as one of {', '.join(CHOICES)}.")
            say(f"Then run this command with --labels {sheet}.")
            return
        own = read_sheet(labels)
        files = [file and identify(file) for file in (path, catalog)]
        run_and_publish(
            "review",
            {"files": files, "turns": turns, "labels": own, "judge": judge.name},
            lambda: measure_agreement(judged, own, judge.name),
            out=out,
            overwrite=overwrite,
            as_json=as_json,
        )
