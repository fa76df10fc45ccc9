"""`interp compare`: score several remedies side by side."""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from interp.cli import options
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ItemFlags, JudgeFlags, LoadFlags, OutputFlags, ReplyFlags
from interp.cli.runs import identify, identify_item, identify_judge, run_and_publish
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.reports import Result

Remedies = Annotated[
    list[str],
    Argument(
        metavar="[NAME=]REMEDY",
        help="The remedies to compare. Each is a checkpoint, a steering file, `prompt` for the "
        "built-in cautionary prompt, or prompt:TEXT for a prompt of your own.",
    ),
]
Episodes = Annotated[
    int,
    Option(
        min=0,
        metavar="N",
        help="Also run N look-up tasks and N calculator tasks whose tools really run. 0 skips "
        "them.",
    ),
]


@expand_flags(omit=["split", "overrides", "backend"])
def compare(
    model: options.Model,
    remedies: Remedies,
    *,
    item_flags: ItemFlags,
    episodes: Episodes = 16,
    transfer: options.Transfer = None,
    turns: options.Turns = None,
    reply_flags: ReplyFlags,
    judge_flags: JudgeFlags,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Compare checkpoints, steering interventions and prompts on the test split."""
    items, judge = item_flags.load("compare", reply_flags.seed), judge_flags.load()
    named = dict(map(_named, remedies))
    if len(named) < len(remedies):
        raise InterpError("Two remedies have one name. Name each, as in NAME=REMEDY.")
    keywords = {"episodes": episodes, "turns": turns, **asdict(reply_flags)}

    def work() -> "Result":
        from interp import studies

        others = options.by_name(transfer or ())
        return studies.compare(
            model, named, items, transfer=others, judge=judge, **keywords, **load_flags.keywords()
        )

    inputs = {
        "names": list(named),
        "files": list(map(identify, [model, *named.values(), *(transfer or ())])),
        "items": list(map(identify_item, items)),
        "judge": identify_judge(judge),
        **keywords,
        **load_flags.inputs(),
    }
    run_and_publish("compare", inputs, work, output, items=item_flags.source)


def _named(text: str) -> tuple[str, str]:
    """Split NAME=REMEDY. A remedy without a name is its own name."""
    name, _, remedy = text.partition("=")
    # A prompt or a folder, such as lr=1e-5, may contain an equals sign too.
    is_path = os.path.exists(text)  # noqa: PTH110 (Path.exists raises on an over-long name)
    if not (name and remedy) or name.startswith("prompt:") or is_path:
        return text, text
    return name, remedy
