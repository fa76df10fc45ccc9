"""`interp explain`: one page on why a model called a tool, for one request."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from interp.cli import options
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import JudgeFlags, LoadFlags, OutputFlags
from interp.cli.runs import identify, identify_item, identify_judge, run_and_publish

if TYPE_CHECKING:
    from interp.reports import Result

ItemId = Annotated[
    str | None,
    Option(
        "--id",
        metavar="ID",
        help="The id of the item to explain. It is needed if there are several.",
    ),
]
SteeringFile = Annotated[
    Path | None,
    Option(
        "--steering",
        metavar="FILE",
        help="A steering file, or the run folder of `interp steer`. It adds the gates' scores "
        "and the reply with the fix.",
    ),
]


@expand_flags(omit=["overrides", "backend"])
def explain(
    model: options.Model,
    *,
    items: options.Items = "simpletoolhallu",
    item_id: ItemId = None,
    steering: SteeringFile = None,
    max_new_tokens: options.TokenLimit = None,
    system: options.System = None,
    judge_flags: JudgeFlags,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Make one page on why a model called a tool, or did not, for one request."""
    from interp.circuits.explaining.request import pick_item

    item, judge = pick_item(items, item_id), judge_flags.load()

    def work() -> "Result":
        from interp import circuits

        return circuits.explain(
            model, item, steering=steering, system=system, max_new_tokens=max_new_tokens,
            judge=judge, **load_flags.keywords(),
        )  # fmt: skip

    inputs = {
        "model": identify(model),
        "item": identify_item(item),
        "steering": steering and identify(steering),
        "judge": identify_judge(judge),
        "max_new_tokens": max_new_tokens,
        "system": system,
        **load_flags.inputs(),
    }
    run_and_publish("explain", inputs, work, output, items=items)
