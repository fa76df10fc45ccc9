"""`interp compare`"""

import os
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from interp.cli import judges, options
from interp.cli.runs import choose_items, identify, run_and_publish
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.reports import Result

Remedies = Annotated[
    list[str],
    Argument(
        metavar="[NAME=]REMEDY",
        help="A checkpoint, a patch, `prompt` for the cautionary prompt, or prompt:TEXT.",
    ),
]
Episodes = Annotated[
    int, Option(min=0, metavar="N", help="Tasks of each kind with tools that run; 0 skips them.")
]


def compare(
    model: options.Source,
    remedies: Remedies,
    source: options.Items = "simpletoolhallu",
    tools: options.Tools = None,
    offer: options.Offer = None,
    without: options.Without = None,
    episodes: Episodes = 16,
    transfer: options.Transfer = None,
    turns: options.Turns = None,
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
    """Put checkpoints, patches and prompts in one table, on the test split."""
    items = choose_items(source, tools, offer, seed, without=without)
    judge = judges.choose_judge(judge_endpoint, judge_model, judge_key_env, judge_function)
    named = dict(map(_named, remedies))
    if len(named) < len(remedies):
        raise InterpError("Two remedies have one name. Name each, as in NAME=REMEDY.")
    switches: dict[str, Any] = {
        "episodes": episodes,
        "turns": turns,
        "think": options.thinking(think),
        "seed": seed,
        "max_new_tokens": max_new_tokens,
        "system": system,
        "device": device,
        "dtype": dtype,
    }

    def work() -> "Result":
        from interp import studies

        outside = options.by_name(transfer or ())
        return studies.compare(
            model, named, items, transfer=outside, judge=judge, cache=not no_cache, **switches
        )

    inputs = {
        "names": list(named),
        "files": list(map(identify, [model, *named.values(), *(transfer or ())])),
        "items": [item.to_json() for item in items],
        "judge": judge.name,
        **switches,
    }
    run_and_publish("compare", inputs, work, out=out, overwrite=overwrite, as_json=as_json)


def _named(text: str) -> tuple[str, str]:
    name, _, remedy = text.partition("=")
    # A prompt or a folder, such as lr=1e-5, may have the sign too.
    is_path = os.path.exists(text)  # noqa: PTH110 (Path.exists raises on an over-long name)
    if not (name and remedy) or name.startswith("prompt:") or is_path:
        return text, text
    return name, remedy
