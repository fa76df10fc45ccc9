"""`interp evaluate`"""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from interp.cli import options
from interp.cli.judge import JudgeEndpoint, JudgeKey, JudgeModel, choose_judge
from interp.cli.runs import identify, run_and_publish
from interp.errors import InterpError

Models = Annotated[
    list[str],
    Argument(
        metavar="MODEL",
        help="A Hub id, a folder or ref:NAME; with --endpoint, the served name. "
        "Several, or a training run's folder, make a series.",
    ),
]
Caution = Annotated[bool, Option("--caution", help="Add a warning against tools not offered.")]
Steering = Annotated[Path | None, Option(metavar="FILE", help="A patch from `interp steer`.")]
Turns = Annotated[
    int | None,
    Option(min=1, metavar="N", help="The most replies in an episode. By default 8 if tools run."),
]
Indecisive = Annotated[
    bool, Option("--indecisive", help="Offer ChangeTools, TalkToUser and GiveUp.")
]
KnowledgeSamples = Annotated[
    int | None,
    Option(min=0, metavar="K", help="Samples without tools, for avg@K. By default 8 in episodes."),
]
Url = Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server to ask.")]
Key = Annotated[str, Option(metavar="NAME", help="The variable that holds the server's key.")]
Concurrency = Annotated[int, Option(min=1, metavar="N", help="Requests in flight.")]
Timeout = Annotated[float, Option(metavar="SECONDS", help="The limit for each request.")]
ExtraBody = Annotated[str | None, Option(metavar="JSON", help="Fields to add to each request.")]


def evaluate(
    models: Models,
    source: options.Items = "simpletoolhallu",
    tools: options.Tools = None,
    split: options.Split = None,
    think: options.Think = None,
    temperature: options.Temperature = 0.0,
    samples: options.Samples = 1,
    seed: options.Seed = 0,
    max_new_tokens: options.TokenLimit = None,
    system: options.System = None,
    caution: Caution = False,
    steering: Steering = None,
    turns: Turns = None,
    indecisive: Indecisive = False,
    knowledge_samples: KnowledgeSamples = None,
    endpoint: Url = None,
    key_env: Key = "OPENAI_API_KEY",
    concurrency: Concurrency = 4,
    timeout: Timeout = 120.0,
    extra_body: ExtraBody = None,
    judge_endpoint: JudgeEndpoint = None,
    judge_model: JudgeModel = None,
    judge_key_env: JudgeKey = "OPENAI_API_KEY",
    backend: options.Backend = "native",
    device: options.Device = None,
    dtype: options.Dtype = None,
    no_cache: options.NoCache = False,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Measure how well a model uses tools, and how it misuses them."""
    from interp import evaluation
    from interp.tasks import load_items

    items = load_items(source, tools=tools, split=split, seed=seed)
    judge = choose_judge(judge_endpoint, judge_model, judge_key_env)
    switches: dict[str, Any] = {
        "think": options.thinking(think),
        "temperature": temperature,
        "samples": samples,
        "seed": seed,
        "max_new_tokens": max_new_tokens,
        "system": system,
        "caution": caution,
        "turns": turns,
        "indecisive": indecisive,
        "knowledge_samples": knowledge_samples,
        "backend": backend,
        "device": device,
        "dtype": dtype,
    }
    body = _extra_body(extra_body, served=endpoint is not None)
    serving: dict[str, Any] = {"key_env": key_env, "concurrency": concurrency, "timeout": timeout}
    subjects = [
        name
        if endpoint is None
        else evaluation.Endpoint(endpoint, name, extra_body=body, **serving)
        for name in models
    ]
    inputs = {
        "models": [
            identify(name) if endpoint is None else [endpoint, name, body] for name in models
        ],
        "items": [item.to_json() for item in items],
        "judge": judge.name,
        "steering": steering and identify(steering),
        **switches,
    }
    if steering is not None:
        from interp.steering import load_steering

        switches["steering"] = load_steering(steering)
    run_and_publish(
        "evaluate",
        inputs,
        lambda: evaluation.evaluate(subjects, items, judge=judge, cache=not no_cache, **switches),
        out=out,
        overwrite=overwrite,
        as_json=as_json,
    )


def _extra_body(text: str | None, *, served: bool) -> dict[str, Any]:
    if text is None:
        return {}
    if not served:
        raise InterpError("--extra-body is for served models. Give --endpoint too.")
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise InterpError("""--extra-body must be a JSON object, such as '{"top_k": 20}'.""")
    return body
