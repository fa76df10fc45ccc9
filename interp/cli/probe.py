"""`interp probe`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Context, Option

from interp.cli import judges, options
from interp.cli.runs import choose_items, identify, run_and_publish

if TYPE_CHECKING:
    from interp.reports import Result

DEFAULT_TOOLS = 96

Targets = Annotated[
    str | None, Option(metavar="TARGET,...", help="What to predict. By default all.")
]
Labels = Annotated[Path | None, Option(metavar="FILE", help="Your own target: `id` and `label`.")]
Positions = Annotated[
    str | None, Option(metavar="POSITION,...", help="Of last, reasoning_end and first_answer.")
]
Method = Annotated[
    Literal["logistic", "mean_difference", "ridge"], Option(help="The probe that is swept.")
]
KnowledgeSamples = Annotated[
    int, Option(min=0, metavar="K", help="Samples without tools, for the target knows_answer.")
]


def probe(
    context: Context,
    model: options.Source,
    source: options.Items = "simpletoolhallu",
    tools: Annotated[int | None, options.tools_option(DEFAULT_TOOLS)] = None,
    offer: options.Offer = None,
    without: options.Without = None,
    targets: Targets = None,
    labels: Labels = None,
    sites: options.Sites = None,
    positions: Positions = None,
    method: Method = "logistic",
    base: options.Base = None,
    transfer: options.Transfer = None,
    think: options.Think = None,
    temperature: options.Temperature = 0.0,
    samples: options.Samples = 1,
    protocol: options.Protocol = None,
    seed: options.Seed = 0,
    max_new_tokens: options.TokenLimit = None,
    system: options.System = None,
    knowledge_samples: KnowledgeSamples = 0,
    judge_endpoint: judges.JudgeEndpoint = None,
    judge_model: judges.JudgeModel = None,
    judge_key_env: judges.JudgeKey = "OPENAI_API_KEY",
    judge_function: judges.JudgeFunction = None,
    backend: options.Backend = "native",
    device: options.Device = None,
    dtype: options.Dtype = None,
    no_cache: options.NoCache = False,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the layers and sites from which tool misuse can be read."""
    items = choose_items(
        source, tools, offer, seed, default=DEFAULT_TOOLS, without=without, protocol=protocol
    )
    judge = judges.choose_judge(judge_endpoint, judge_model, judge_key_env, judge_function)
    switches: dict[str, Any] = {
        "targets": options.listed(targets),
        "sites": options.listed(sites),
        "positions": options.listed(positions),
        "method": method,
        "think": options.thinking(think),
        "temperature": temperature,
        "samples": samples,
        "seed": seed,
        "max_new_tokens": max_new_tokens,
        "system": system,
        "knowledge_samples": knowledge_samples,
        "backend": backend,
        "device": device,
        "dtype": dtype,
    }

    if protocol:
        from interp.studies.protocol import PROBES

        switches |= {name: switches[name] or own for name, own in PROBES.items()}

    def work() -> "Result":
        from interp import probing

        outside = options.by_name(transfer or ())
        files: dict[str, Any] = {"labels": labels, "base": base, "transfer": outside}
        found = probing.probe(model, items, judge=judge, cache=not no_cache, **files, **switches)
        return found.made_by(shlex.join(["interp", *context.obj]))

    inputs = {
        "files": [name and identify(name) for name in (model, base, labels, *(transfer or ()))],
        "items": [item.to_json() for item in items],
        "judge": judge.name,
        **switches,
    }
    run_and_publish(
        "probe", inputs, work, out=out, overwrite=overwrite, as_json=as_json, protocol=protocol
    )
