"""`interp patch`"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from interp.cli import judges, options
from interp.cli.runs import choose_items, identify, run_and_publish
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.reports import Result

DEFAULT_TOOLS = 60

Models = Annotated[
    list[str],
    Argument(metavar="[BASE] TUNED", help="Hub ids, folders or ref:NAME. One alone swaps twins."),
]
Tokens = Annotated[int, Option(min=1, metavar="N", help="Patch the last N tokens.")]


def patch(
    models: Models,
    source: options.Items = "simpletoolhallu",
    tools: Annotated[int | None, options.tools_option(DEFAULT_TOOLS)] = None,
    offer: options.Offer = None,
    without: options.Without = None,
    tokens: Tokens = 1,
    think: options.Think = None,
    seed: options.Seed = 0,
    max_new_tokens: options.TokenLimit = None,
    system: options.System = None,
    judge_endpoint: judges.JudgeEndpoint = None,
    judge_model: judges.JudgeModel = None,
    judge_key_env: judges.JudgeKey = "OPENAI_API_KEY",
    judge_function: judges.JudgeFunction = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    no_cache: options.NoCache = False,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the layers, heads and directions that cause a call, by swapping activations."""
    if len(models) > 2:
        raise InterpError("Name a base and a trained checkpoint, or one model.")
    items = choose_items(source, tools, offer, seed, default=DEFAULT_TOOLS, without=without)
    judge = judges.choose_judge(judge_endpoint, judge_model, judge_key_env, judge_function)
    switches: dict[str, Any] = {
        "tokens": tokens,
        "think": options.thinking(think),
        "seed": seed,
        "max_new_tokens": max_new_tokens,
        "system": system,
        "device": device,
        "dtype": dtype,
    }

    def work() -> "Result":
        from interp import probing

        base = models[0] if len(models) == 2 else None
        return probing.patch(base, models[-1], items, judge=judge, cache=not no_cache, **switches)

    inputs = {
        "models": [identify(name) for name in models],
        "items": [item.to_json() for item in items],
        "judge": judge.name,
        **switches,
    }
    run_and_publish("patch", inputs, work, out=out, overwrite=overwrite, as_json=as_json)
