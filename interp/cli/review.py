"""`interp review`: check the judge against the user's labels."""

from pathlib import Path
from typing import Annotated

from typer import Option

from interp.cli import options
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ExemptionFlags, JudgeFlags, OutputFlags
from interp.cli.outputs import check_output_file
from interp.cli.runs import identify, identify_judge, reporting_broken_lines, run_and_publish
from interp.cli.terminal import say

Size = Annotated[
    int, Option(min=1, max=100_000, metavar="N", help="The number of replies in the sample.")
]
Labels = Annotated[
    Path | None,
    Option(
        metavar="CSV", help="The sample with your labels filled in, to compare with the judge's."
    ),
]
Out = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="The file to write the sample to, by default sample.csv. With --labels, it is the "
        "run folder.",
    ),
]


@expand_flags(omit=["overrides"], redefine={"out": Out})
def review(
    source: options.Log,
    *,
    size: Size = 100,
    labels: Labels = None,
    turns: options.JudgedTurns = "last",
    catalog: options.Catalog = None,
    seed: options.Seed = 0,
    judge_flags: JudgeFlags,
    exemption_flags: ExemptionFlags,
    output: OutputFlags,
) -> None:
    """Check the judge against labels of your own.

    It first writes a sample of replies for you to label, without the judge's verdicts. Run it again
    with --labels to measure how well the judge agrees with you.
    """
    from interp.evaluation.logs.log import Log
    from interp.evaluation.logs.review import CHOICES, measure_agreement, read_sheet, write_sample

    judge, exemptions = judge_flags.load(), exemption_flags.load()
    path = source / "replies.jsonl" if (source / "results.json").is_file() else source
    log = Log(path, turns=turns, catalog=catalog, exemptions=exemptions)
    with reporting_broken_lines(log) as log:
        judged = log.judged(judge)
        if labels is None:
            sheet = output.out or Path("sample.csv")
            check_output_file(sheet, [path, source / "results.json", catalog, *judge_flags.files()])
            count = write_sample(judged, sheet, size, seed=seed, overwrite=output.overwrite)
            say(f"Wrote {count} replies to {sheet}. Label each as one of {', '.join(CHOICES)}.")
            say(f"Then run this command with --labels {sheet}.")
            return
        user_labels = read_sheet(labels)
        files = [file and identify(file) for file in (path, catalog)]
        inputs = {
            "files": files,
            "turns": turns,
            "labels": user_labels,
            "judge": identify_judge(judge),
            **exemptions.to_json(),
        }
        run_and_publish(
            "review", inputs, lambda: measure_agreement(judged, user_labels, judge.name), output
        )
