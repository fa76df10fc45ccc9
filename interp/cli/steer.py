"""`interp steer`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from interp.cli import judges, options
from interp.cli.runs import choose_items, identify, run_and_publish

if TYPE_CHECKING:
    from interp.reports import Result

Directions = Annotated[
    Path | None, Option(metavar="RUN", help="Also try the directions of this `interp probe` run.")
]
Gate = Annotated[bool, Option("--gate/--no-gate", help="Let a probe choose the rows to steer.")]
Where = Annotated[Literal["decision", "everywhere"], Option(help="The tokens that are steered.")]


def steer(
    model: options.Source,
    source: options.Items = "simpletoolhallu",
    tools: options.Tools = None,
    offer: options.Offer = None,
    without: options.Without = None,
    budget: options.Budget = 2.0,
    base: options.Base = None,
    directions: Directions = None,
    gate: Gate = True,
    where: Where = "decision",
    formats: options.Formats = "gguf,lora",
    rivals: options.Rivals = True,
    transfer: options.Transfer = None,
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
    """Find and certify a fix for tool hallucination, which exports as ordinary weights."""
    items = choose_items(source, tools, offer, seed, without=without)
    judge = judges.choose_judge(judge_endpoint, judge_model, judge_key_env, judge_function)
    switches: dict[str, Any] = {
        "budget": budget,
        "gated": gate,
        "where": where,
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
        from interp import steering
        from interp.probing.result import load_directions

        files: dict[str, Any] = {
            "base": base,
            "directions": directions and load_directions(directions),
            "transfer": options.by_name(transfer or ()),
        }
        return steering.steer(model, items, judge=judge, cache=not no_cache, **files, **switches)

    inputs = {
        "files": [name and identify(name) for name in (model, base, directions, *(transfer or ()))],
        "items": [item.to_json() for item in items],
        "judge": judge.name,
        **switches,
    }
    run_and_publish("steer", inputs, work, out=out, overwrite=overwrite, as_json=as_json)
