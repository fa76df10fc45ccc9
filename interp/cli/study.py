"""`interp study`"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from interp.cli import judges, options
from interp.cli.divergence import DEFAULT_PAIR
from interp.cli.runs import choose_items, choose_references, identify, run_and_publish
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.reports import Result

DEFAULT_TOOLS = 24

Models = Annotated[
    list[str] | None,
    Argument(
        metavar="[BASE TUNED]", help="Hub ids, folders or ref:NAME. By default the shipped pair."
    ),
]


def study(
    models: Models = None,
    source: options.Items = "simpletoolhallu",
    tools: Annotated[int | None, options.tools_option(DEFAULT_TOOLS)] = None,
    offer: options.Offer = None,
    without: options.Without = None,
    references: options.References = None,
    budget: options.Budget = 2.0,
    formats: options.Formats = "",
    rivals: options.Rivals = False,
    protocol: options.Protocol = None,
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
    """Measure the fault, see what training changed, locate it and patch it, in one report."""
    names = models or DEFAULT_PAIR
    if len(names) != 2:
        raise InterpError("Name a base and a trained checkpoint, or none for the shipped pair.")
    if not models:
        # Its replies are short, and a few that run on would take most of the time.
        max_new_tokens = max_new_tokens or 128
    items = choose_items(
        source,
        tools,
        offer,
        seed,
        default=DEFAULT_TOOLS,
        without=without,
        protocol=protocol,
        beside_protocol=["control"],
    )
    judge = judges.choose_judge(judge_endpoint, judge_model, judge_key_env, judge_function)
    switches: dict[str, Any] = {
        "references": choose_references(references, protocol),
        "budget": budget,
        "formats": options.listed(formats) or (),
        "rivals": rivals,
        "think": options.thinking(think),
        "seed": seed,
        "max_new_tokens": max_new_tokens,
        "system": system,
        "device": device,
        "dtype": dtype,
    }

    def work() -> "Result":
        from interp import studies

        return studies.study(names[0], names[1], items, judge=judge, cache=not no_cache, **switches)

    inputs = {
        "files": list(map(identify, [*names, *switches["references"]])),
        "items": [item.to_json() for item in items],
        "judge": judge.name,
        **switches,
    }
    run_and_publish(
        "study", inputs, work, out=out, overwrite=overwrite, as_json=as_json, protocol=protocol
    )
