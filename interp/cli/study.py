"""`interp study`: every analysis of a pair of checkpoints, in one report."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from interp.cli import options
from interp.cli.divergence import DEFAULT_PAIR
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ItemFlags, JudgeFlags, LoadFlags, OutputFlags, ReplyFlags, tools_flag
from interp.cli.runs import (
    choose_references,
    identify,
    identify_item,
    identify_judge,
    run_and_publish,
)
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.reports import Result

Models = Annotated[
    list[str] | None,
    Argument(
        metavar="[BASE TUNED]",
        help="A model before and after training. Each is a Hub id, a folder or ref:NAME. The "
        "default is the pair that ships with interp.",
    ),
]


@expand_flags(omit=["split", "overrides", "backend"], redefine={"tools": tools_flag("study")})
def study(
    models: Models = None,
    *,
    item_flags: ItemFlags,
    references: options.References = None,
    budget: options.Budget = 2.0,
    formats: options.Formats = "",
    rivals: options.Rivals = False,
    protocol: options.Protocol = None,
    reply_flags: ReplyFlags,
    judge_flags: JudgeFlags,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Measure, explain and fix a model's tool misuse, in one report.

    It runs evaluate, divergence, probe, patch and steer on a model before and after training.
    """
    names = models or DEFAULT_PAIR
    if len(names) != 2:
        raise InterpError("Name a base and a trained checkpoint, or none for the shipped pair.")
    if not models:
        # The shipped pair's replies are short, and a few that run on would take most of the time.
        reply_flags = replace(reply_flags, max_new_tokens=reply_flags.max_new_tokens or 128)
    items = item_flags.load("study", reply_flags.seed, protocol, beside_protocol=["control"])
    judge = judge_flags.load()
    keywords = {
        "references": choose_references(references, protocol),
        "budget": budget,
        "formats": options.listed(formats) or (),
        "rivals": rivals,
        **asdict(reply_flags),
    }

    def work() -> "Result":
        from interp import studies

        base, tuned = names
        return studies.study(base, tuned, items, judge=judge, **keywords, **load_flags.keywords())

    inputs = {
        "files": list(map(identify, [*names, *keywords["references"]])),
        "items": list(map(identify_item, items)),
        "judge": identify_judge(judge),
        **keywords,
        **load_flags.inputs(),
    }
    run_and_publish("study", inputs, work, output, protocol, items=item_flags.source)
