"""`interp divergence`: compare the activations of checkpoints."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from interp.cli import options
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ItemFlags, LoadFlags, OutputFlags, tools_flag
from interp.cli.runs import choose_references, identify, identify_item, run_and_publish
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.reports import Result

DEFAULT_PAIR = ["ref:base", "ref:rl"]

Models = Annotated[
    list[str] | None,
    Argument(
        metavar="[BASE TUNED...]",
        help="A base model, and then one or more checkpoints trained from it, or a training "
        "run's folder. Each is a Hub id, a folder or ref:NAME."
        f" The default is {' and '.join(DEFAULT_PAIR)}.",
    ),
]
Position = Annotated[
    Literal["last", "reasoning_end", "decision", "first_answer", "reply_mean"],
    Option(
        help="The token at which to compare activations. `last` is the end of the prompt. The "
        "others lie in a reply, which the trained model writes first."
    ),
]
TokenLimit = Annotated[
    int, Option(min=1, metavar="N", help="The most tokens in each of those replies.")
]
Contrast = Annotated[
    bool,
    Option("--think-contrast", help="Compare one model with itself, with thinking off and on."),
]


@expand_flags(omit=["without"], redefine={"tools": tools_flag("divergence")})
def divergence(
    models: Models = None,
    *,
    item_flags: ItemFlags,
    references: options.References = None,
    sites: options.Sites = None,
    position: Position = "last",
    max_new_tokens: TokenLimit = 512,
    think_contrast: Contrast = False,
    protocol: options.Protocol = None,
    seed: options.Seed = 0,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Measure how much training changed each layer, on tool prompts and on ordinary ones."""
    names = models or DEFAULT_PAIR
    if think_contrast and (len(names) != 1 or load_flags.think or position != "last"):
        raise InterpError("--think-contrast takes one model, and neither --think nor --position.")
    if not think_contrast and len(names) == 1:
        raise InterpError(
            "Name a base and a trained checkpoint, or add --think-contrast to compare "
            f"{names[0]} with itself."
        )
    items = item_flags.load("divergence", seed, protocol)
    references = choose_references(references, protocol)
    keywords: dict[str, Any] = {
        "sites": options.listed(sites),
        "position": position,
        "max_new_tokens": max_new_tokens,
        "seed": seed,
    }

    def work() -> "Result":
        from interp.divergence import diverge
        from interp.engine import load_model

        loading = load_flags.keywords()
        if think_contrast:
            model = load_model(names[0], **loading)
            off, on = model.with_think(False), model.with_think(True)
            return diverge(off, on, items, references=references, **keywords)
        return diverge(names[0], names[1:], items, references=references, **keywords, **loading)

    inputs = {
        "models": [identify(name) for name in names],
        "items": list(map(identify_item, items)),
        "references": [identify(name) for name in references],
        "backend": load_flags.backend,
        **keywords,
        **load_flags.inputs(),
        # This command's folders are named by the word "on" or "off", and not by a boolean.
        "think": load_flags.think,
    }
    run_and_publish("divergence", inputs, work, output, protocol, items=item_flags.source)
