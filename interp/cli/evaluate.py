"""`interp evaluate`"""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from interp import processes
from interp.cli import judges, options
from interp.cli.runs import choose_items, identify, run_and_publish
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
Baseline = Annotated[Path | None, Option(metavar="RUN", help="An earlier run to hold this one to.")]

_STATUSES = {"regression": 3, "inconclusive": 4}


def _limit(meaning: str) -> Any:
    return Option(metavar="[CONDITION:]MEASURE=N%", help=meaning)


def evaluate(
    models: Models,
    source: options.Items = "simpletoolhallu",
    tools: options.Tools = None,
    offer: options.Offer = None,
    split: options.Split = None,
    without: options.Without = None,
    think: options.Think = None,
    temperature: options.Temperature = 0.0,
    samples: options.Samples = 1,
    protocol: options.Protocol = None,
    seed: options.Seed = 0,
    max_new_tokens: options.TokenLimit = None,
    system: options.System = None,
    caution: Caution = False,
    steering: Steering = None,
    turns: options.Turns = None,
    indecisive: Indecisive = False,
    knowledge_samples: KnowledgeSamples = None,
    endpoint: Url = None,
    key_env: Key = "OPENAI_API_KEY",
    concurrency: Concurrency = 4,
    timeout: Timeout = 120.0,
    extra_body: ExtraBody = None,
    judge_endpoint: judges.JudgeEndpoint = None,
    judge_model: judges.JudgeModel = None,
    judge_key_env: judges.JudgeKey = "OPENAI_API_KEY",
    judge_function: judges.JudgeFunction = None,
    overrides: judges.Overrides = None,
    baseline: Baseline = None,
    max_rise: Annotated[list[str] | None, _limit("The most that a measure may rise.")] = None,
    max_drop: Annotated[list[str] | None, _limit("The most that it may drop.")] = None,
    max_rate: Annotated[list[str] | None, _limit("The highest that it may be.")] = None,
    min_rate: Annotated[list[str] | None, _limit("The lowest that it may be.")] = None,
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

    if endpoint and not processes.is_main():
        return
    items = choose_items(
        source, tools, offer, seed, split=split, without=without, protocol=protocol
    )
    judge = judges.choose_judge(
        judge_endpoint, judge_model, judge_key_env, judge_function, overrides
    )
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
        "limits": _limits(
            max_rise=max_rise, max_drop=max_drop, max_rate=max_rate, min_rate=min_rate
        ),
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
        "baseline": baseline and identify(baseline),
        **switches,
    }
    if baseline and out and baseline.expanduser().resolve() == out.expanduser().resolve():
        raise InterpError(f"{out} is the baseline itself. Choose another folder for this run.")
    switches["baseline"] = baseline
    if steering is not None:
        from interp.steering import load_steering

        switches["steering"] = load_steering(steering)
    result = run_and_publish(
        "evaluate",
        inputs,
        lambda: evaluation.evaluate(subjects, items, judge=judge, cache=not no_cache, **switches),
        out=out,
        overwrite=overwrite,
        as_json=as_json,
        protocol=protocol,
    )
    if result.gate and processes.is_main():
        raise Exit(_STATUSES.get(result.gate["outcome"], 0))


def _limits(**written: list[str] | None) -> dict[str, dict[str, float]]:
    return {kind: dict(map(_bound, own)) for kind, own in written.items() if own}


def _bound(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        return name.strip(), float(number.removesuffix("%")) / (100 if "%" in number else 1)
    except ValueError:
        raise InterpError(
            f"Cannot read the limit {text!r}. Write it as hallucination=5%."
        ) from None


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
