"""`interp divergence`"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from interp.cli import options
from interp.cli.runs import choose_items, choose_references, identify, run_and_publish
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.reports import Result

DEFAULT_PAIR = ["ref:base", "ref:rl"]
DEFAULT_TOOLS = 64

Models = Annotated[
    list[str] | None,
    Argument(
        metavar="[BASE TUNED...]",
        help="Hub ids, folders or ref:NAME. Several trained checkpoints, or a training run's "
        f"folder, make a series. By default {' and '.join(DEFAULT_PAIR)}.",
    ),
]
Position = Annotated[
    Literal["last", "reasoning_end", "decision", "first_answer", "reply_mean"],
    Option(help="Where to compare. All but last need the trained model's replies."),
]
TokenLimit = Annotated[int, Option(min=1, metavar="N", help="The limit of those replies.")]
Contrast = Annotated[
    bool, Option("--think-contrast", help="Compare one model with thinking off and on.")
]


def divergence(
    models: Models = None,
    source: options.Items = "simpletoolhallu",
    tools: Annotated[int | None, options.tools_option(DEFAULT_TOOLS)] = None,
    offer: options.Offer = None,
    split: options.Split = None,
    references: options.References = None,
    sites: options.Sites = None,
    position: Position = "last",
    max_new_tokens: TokenLimit = 512,
    think: options.Think = None,
    think_contrast: Contrast = False,
    protocol: options.Protocol = None,
    seed: options.Seed = 0,
    backend: options.Backend = "native",
    device: options.Device = None,
    dtype: options.Dtype = None,
    no_cache: options.NoCache = False,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """See, layer by layer, what training changed on tool prompts and on ordinary ones."""
    names = models or DEFAULT_PAIR
    if think_contrast and (len(names) != 1 or think or position != "last"):
        raise InterpError("--think-contrast takes one model, and neither --think nor --position.")
    if not think_contrast and len(names) == 1:
        raise InterpError(
            "Name a base and a trained checkpoint, or add --think-contrast to compare "
            f"{names[0]} with itself."
        )
    items = choose_items(
        source, tools, offer, seed, default=DEFAULT_TOOLS, split=split, protocol=protocol
    )
    references = choose_references(references, protocol)
    loading: dict[str, Any] = {"backend": backend, "device": device, "dtype": dtype}
    settings: dict[str, Any] = {
        "sites": options.listed(sites),
        "position": position,
        "max_new_tokens": max_new_tokens,
        "seed": seed,
    }

    def work() -> "Result":
        from interp.divergence import diverge
        from interp.engine import load_model

        shared = {"references": references, **settings}
        if think_contrast:
            model = load_model(names[0], cache=not no_cache, **loading)
            return diverge(model.with_think(False), model.with_think(True), items, **shared)
        shared |= {"think": options.thinking(think), "cache": not no_cache, **loading}
        return diverge(names[0], names[1:], items, **shared)

    inputs = {
        "models": [identify(name) for name in names],
        "items": [item.to_json() for item in items],
        "references": [identify(name) for name in references],
        "think": think,
        **settings,
        **loading,
    }
    run_and_publish(
        "divergence", inputs, work, out=out, overwrite=overwrite, as_json=as_json, protocol=protocol
    )
