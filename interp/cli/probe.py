"""`interp probe`: fit linear probes."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Option

from interp.cli import options
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ItemFlags, JudgeFlags, LoadFlags, OutputFlags, ReplyFlags, tools_flag
from interp.cli.runs import identify, identify_item, identify_judge, run_and_publish

if TYPE_CHECKING:
    from interp.reports import Result

Targets = Annotated[
    str | None,
    Option(
        metavar="TARGET,...",
        help="What the probes predict, such as hallucination or tool_absent. By default every "
        "target is probed.",
    ),
]
Labels = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A file that defines a target of your own, with an `id` and a `label` for each item. "
        "A label is true or false, or names one of several classes.",
    ),
]
Positions = Annotated[
    str | None,
    Option(
        metavar="POSITION,...",
        help="The tokens to probe: last (the end of the prompt), choice, reasoning_end, decision, "
        "first_answer, reply_mean, an index such as -2, or a span such as query or tool.name. The "
        "default is last, reasoning_end and first_answer, where they differ.",
    ),
]
Method = Annotated[
    Literal["logistic", "mean_difference", "ridge"],
    Option(
        help="The kind of probe to fit at every layer. The other two are scored at its best layer."
    ),
]
KnowledgeSamples = Annotated[
    int,
    Option(
        min=0,
        metavar="K",
        help="Sample K answers without tools for each question, to label the target knows_answer.",
    ),
]


@expand_flags(omit=["split", "overrides"], redefine={"tools": tools_flag("probe")})
def probe(
    context: Context,
    model: options.Model,
    *,
    item_flags: ItemFlags,
    targets: Targets = None,
    labels: Labels = None,
    sites: options.Sites = None,
    positions: Positions = None,
    method: Method = "logistic",
    base: options.Base = None,
    transfer: options.Transfer = None,
    protocol: options.Protocol = None,
    knowledge_samples: KnowledgeSamples = 0,
    temperature: options.Temperature = 0.0,
    samples: options.Samples = 1,
    reply_flags: ReplyFlags,
    judge_flags: JudgeFlags,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Fit linear probes to find the layers whose activations predict tool misuse."""
    items, judge = item_flags.load("probe", reply_flags.seed, protocol), judge_flags.load()
    keywords = {
        "targets": options.listed(targets),
        "sites": options.listed(sites),
        "positions": options.listed(positions),
        "method": method,
        "temperature": temperature,
        "samples": samples,
        "knowledge_samples": knowledge_samples,
        **asdict(reply_flags),
    }
    if protocol:
        from interp.studies.protocol import PROBES

        keywords |= {name: keywords[name] or default for name, default in PROBES.items()}

    def work() -> "Result":
        from interp import probing

        result = probing.probe(
            model,
            items,
            labels=labels,
            base=base,
            transfer=options.by_name(transfer or ()),
            judge=judge,
            **keywords,
            **load_flags.keywords(),
        )
        return result.made_by(shlex.join(["interp", *context.obj]))

    inputs = {
        "files": [name and identify(name) for name in (model, base, labels, *(transfer or ()))],
        "items": list(map(identify_item, items)),
        "judge": identify_judge(judge),
        "backend": load_flags.backend,
        **keywords,
        **load_flags.inputs(),
    }
    run_and_publish("probe", inputs, work, output, protocol, items=item_flags.source)
