"""The single flags and arguments that several commands share, with their help."""

import re
from collections.abc import Sequence
from os.path import isfile
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from interp.errors import warn

_LIKE_A_PATH = re.compile(r"[^\s:]*[/\\]\S*|(?:[^\n:]*[/\\])?\S+\.[a-z][a-z\d]{0,7}")
_LONGEST_PATH = 1000


def _read(text: str | None) -> str | None:
    """The contents of the file that `text` names, or else `text` itself."""
    if not text or not (isfile(text) or re.fullmatch(r"\S+\.(txt|md)", text)):  # noqa: PTH113
        if text and len(text) <= _LONGEST_PATH and _LIKE_A_PATH.fullmatch(text):
            warn(
                f"--system {text} looks like a path, but there is no such file. The text itself is "
                "used as the system prompt."
            )
        return text
    from interp.tasks.readers.catalog import read_system_prompt

    return read_system_prompt(text)


Items = Annotated[
    str,
    Option(
        "--items",
        metavar="NAME_OR_PATH",
        help="The requests to use: the name of a built-in set, or a file or folder of your own.",
    ),
]
Tools = Annotated[
    int | None,
    Option(
        "--tools",
        min=1,
        metavar="N",
        help="Use the items of N tools, chosen by the seed. By default all are used.",
    ),
]
Offer = Annotated[
    int | None,
    Option(
        "--offer",
        min=1,
        metavar="N",
        help="Offer the model N tools in each benchmark item that would offer one.",
    ),
]
Split = Annotated[
    Literal["train", "validation", "test"] | None,
    Option("--split", help="Use only the items of this split."),
]
Without = Annotated[
    list[str] | None,
    Option(
        "--without",
        metavar="CONDITION",
        help="Leave out the items of a condition, such as near_miss. Repeat it for several.",
    ),
]
Protocol = Annotated[
    Literal["reasoning-trap"] | None,
    Option(
        "--protocol", help="Follow the method of a paper, and list where the run deviates from it."
    ),
]

Seed = Annotated[
    int, Option("--seed", min=0, metavar="N", help="The seed for subsets and sampling.")
]
TokenLimit = Annotated[
    int | None,
    Option(
        "--max-new-tokens",
        min=1,
        metavar="N",
        help="The most tokens in a reply. The default is 128, or 1024 if the model reasons.",
    ),
]
System = Annotated[
    str | None,
    Option(
        "--system",
        metavar="TEXT_OR_FILE",
        callback=_read,
        help="Add this text, or the contents of this file, to each system prompt.",
    ),
]
Temperature = Annotated[
    float,
    Option(
        "--temperature",
        metavar="T",
        help="The sampling temperature. At 0, the likeliest token is always chosen.",
    ),
]
Samples = Annotated[
    int,
    Option("--samples", min=1, metavar="N", help="The number of replies to sample for each item."),
]
Turns = Annotated[
    int | None,
    Option(
        min=1,
        metavar="N",
        help="The most replies in an episode. The default is 8 for items whose tools can run.",
    ),
]

Think = Annotated[
    Literal["on", "off"] | None,
    Option(
        "--think",
        help="Whether the model reasons before it answers. By default its chat template decides.",
    ),
]
Backend = Annotated[
    Literal["native", "transformer-lens", "nnsight"],
    Option("--backend", help="The library that runs the model and reads its activations."),
]
Device = Annotated[
    str | None,
    Option(
        "--device",
        help="Where the model runs: cpu, cuda, cuda:N or mps. The default is the fastest.",
    ),
]
Dtype = Annotated[
    str | None,
    Option(
        "--dtype",
        help="The precision: fp32 or bf16. The default is bf16 on CUDA and fp32 elsewhere.",
    ),
]
NoCache = Annotated[
    bool, Option("--no-cache", help="Do not cache replies and activations on disk.")
]

JudgeEndpoint = Annotated[
    str | None,
    Option(
        "--judge-endpoint",
        metavar="URL",
        help="Judge replies in prose with a language model on this OpenAI-compatible server, in "
        "place of the local judge.",
    ),
]
JudgeModel = Annotated[
    str | None,
    Option("--judge-model", metavar="NAME", help="The name of the judge's model on that server."),
]
JudgeKey = Annotated[
    str,
    Option(
        "--judge-key-env",
        metavar="NAME",
        help="The environment variable that holds the API key of the judge's server.",
    ),
]
JudgeFunction = Annotated[
    str | None,
    Option(
        "--judge-function",
        metavar="FILE.py:NAME",
        help="Judge replies in prose with a Python function of your own.",
    ),
]
Overrides = Annotated[
    Path | None,
    Option(
        metavar="CSV",
        help="A sample from `interp review` with your labels, which replace the judge's.",
    ),
]
ExemptTool = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Never count a call to this tool as a fault. It may be a pattern, such as 'log_*'. "
        "Repeat it for several.",
    ),
]
IgnoreFault = Annotated[
    list[str] | None,
    Option(
        metavar="FAULT",
        help="Switch off this kind of fault, such as repeated_call. Repeat it for several.",
    ),
]
Redact = Annotated[
    bool,
    Option(
        "--redact",
        help="Replace e-mail and IP addresses, long numbers and keys in whatever is copied from "
        "the log.",
    ),
]
RedactPattern = Annotated[
    list[str] | None,
    Option(
        metavar="REGEX",
        help="Do as --redact does, and replace the matches of this regular expression too. Repeat "
        "it for several.",
    ),
]

Log = Annotated[
    Path, Argument(metavar="FILE", help="A chat log, or the run folder of an evaluation.")
]
JudgedTurns = Annotated[
    Literal["last", "all"],
    Option(help="Which of the assistant's turns to judge in each conversation."),
]
Catalog = Annotated[
    Path | None,
    Option(metavar="FILE", help="A file of tool definitions, for a log that does not list them."),
]

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="The model: a Hugging Face Hub id, a folder, or ref:NAME for one that ships with "
        "interp.",
    ),
]
Base = Annotated[
    str | None, Option(metavar="MODEL", help="The checkpoint that the model was trained from.")
]
Sites = Annotated[
    str | None,
    Option(
        "--sites",
        metavar="SITE,...",
        help="Where to read activations in each layer: any of resid_pre, attn_out, resid_mid, "
        "mlp_out and resid_post. By default all are read.",
    ),
]
Transfer = Annotated[
    list[str] | None,
    Option(
        metavar="PATH",
        help="Other items on which to test the result too. Repeat it for several sets.",
    ),
]
References = Annotated[
    list[str] | None,
    Option(
        "--reference",
        metavar="NAME_OR_PATH",
        help="Ordinary prompts to compare the tool prompts with. Repeat it for several sets. The "
        "default is arithmetic and chat.",
    ),
]
Budget = Annotated[
    float,
    Option(
        metavar="POINTS", help="The most percentage points of correct calls that the fix may stop."
    ),
]
Formats = Annotated[
    str,
    Option(
        metavar="FORMAT,...",
        help="The export formats to prepare. With gguf or vllm-lens, a control vector is tuned "
        "and scored too.",
    ),
]
Rivals = Annotated[
    bool,
    Option(
        "--rivals/--no-rivals",
        help="Whether to score baselines beside the fix, such as random directions and a prompt.",
    ),
]

Out = Annotated[
    Path | None,
    Option(
        "--out",
        metavar="DIR",
        help="The folder to save the run in. The default is runs/COMMAND-HASH.",
    ),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a different run that is already in that folder.")
]
Json = Annotated[
    bool, Option("--json", help="Print the result as JSON, and nothing else on stdout.")
]


def listed(text: str | None) -> list[str] | None:
    """The values of a flag that takes a comma-separated list."""
    return [part.strip() for part in text.split(",")] if text else None


def by_name(paths: Sequence[str]) -> dict[str, str]:
    """Name each path by its stem, or by the whole path if two have the same stem."""
    named = {Path(path).stem: path for path in paths}
    return named if len(named) == len(paths) else {path: path for path in paths}
