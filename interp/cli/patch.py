"""`interp patch`: activation patching."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ItemFlags, JudgeFlags, LoadFlags, OutputFlags, ReplyFlags, tools_flag
from interp.cli.runs import identify, identify_item, identify_judge, run_and_publish
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.reports import Result

Models = Annotated[
    list[str],
    Argument(
        metavar="[BASE] TUNED",
        help="A trained checkpoint, after its base if you have one. Each is a Hub id, a folder "
        "or ref:NAME. Without a base, activations are swapped only between prompts with and "
        "without the needed tool.",
    ),
]
Tokens = Annotated[
    int, Option(min=1, metavar="N", help="Patch the last N tokens before the answer.")
]


@expand_flags(omit=["split", "overrides", "backend"], redefine={"tools": tools_flag("patch")})
def patch(
    models: Models,
    *,
    item_flags: ItemFlags,
    tokens: Tokens = 1,
    reply_flags: ReplyFlags,
    judge_flags: JudgeFlags,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Find the layers, heads and directions that cause a call, by activation patching."""
    if len(models) > 2:
        raise InterpError("Name a base and a trained checkpoint, or one model.")
    items, judge = item_flags.load("patch", reply_flags.seed), judge_flags.load()
    keywords = {"tokens": tokens, **asdict(reply_flags)}

    def work() -> "Result":
        from interp import probing

        base = models[0] if len(models) == 2 else None
        return probing.patch(
            base, models[-1], items, judge=judge, **keywords, **load_flags.keywords()
        )

    inputs = {
        "models": [identify(name) for name in models],
        "items": list(map(identify_item, items)),
        "judge": identify_judge(judge),
        **keywords,
        **load_flags.inputs(),
    }
    run_and_publish("patch", inputs, work, output, items=item_flags.source)
