"""`interp steer`: find a steering intervention."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from interp.cli import options
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ItemFlags, JudgeFlags, LoadFlags, OutputFlags, ReplyFlags
from interp.cli.runs import identify, identify_item, identify_judge, run_and_publish

if TYPE_CHECKING:
    from interp.reports import Result

Directions = Annotated[
    Path | None,
    Option(metavar="RUN", help="Also try the directions from this run of `interp probe`."),
]
Gate = Annotated[
    bool,
    Option(
        "--gate/--no-gate",
        help="Whether a probe decides which requests are steered. Without this gate, all of them "
        "are.",
    ),
]
Where = Annotated[
    Literal["decision", "choice", "everywhere"],
    Option(
        help="Which tokens to steer: the start of the answer (decision), the place inside the "
        "reasoning where a model that thinks settles whether to call (choice), or every token. "
        "With a gate, every token means those from the decision on."
    ),
]


@expand_flags(omit=["split", "overrides", "backend"])
def steer(
    model: options.Model,
    *,
    item_flags: ItemFlags,
    budget: options.Budget = 2.0,
    base: options.Base = None,
    directions: Directions = None,
    gate: Gate = True,
    where: Where = "decision",
    formats: options.Formats = "gguf,lora",
    rivals: options.Rivals = True,
    transfer: options.Transfer = None,
    reply_flags: ReplyFlags,
    judge_flags: JudgeFlags,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Find a steering intervention that reduces tool hallucination.

    The intervention is fitted, tuned and tested on separate splits of the items, with a bound on
    the correct calls that it stops. `interp export` turns it into ordinary weights.
    """
    items, judge = item_flags.load("steer", reply_flags.seed), judge_flags.load()
    keywords = {
        "budget": budget,
        "gated": gate,
        "where": where,
        "formats": options.listed(formats) or (),
        "rivals": rivals,
        **asdict(reply_flags),
    }

    def work() -> "Result":
        from interp import steering
        from interp.probing.directions_file import load_directions

        return steering.steer(
            model,
            items,
            base=base,
            directions=load_directions(directions) if directions else None,
            transfer=options.by_name(transfer or ()),
            judge=judge,
            **keywords,
            **load_flags.keywords(),
        )

    inputs = {
        "files": [name and identify(name) for name in (model, base, directions, *(transfer or ()))],
        "items": list(map(identify_item, items)),
        "judge": identify_judge(judge),
        **keywords,
        **load_flags.inputs(),
    }
    run_and_publish("steer", inputs, work, output, items=item_flags.source)
