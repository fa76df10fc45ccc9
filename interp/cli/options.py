"""Flags that mean the same in every command. The parameter's name does not matter."""

import re
from collections.abc import Sequence
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


def _read(text: str | None) -> str | None:
    """What a file holds, where the text names one or plainly means to."""
    if not text or not (isfile(text) or re.fullmatch(r"\S+\.(txt|md)", text)):  # noqa: PTH113
        return text
    from interp.tasks.readers.catalog import read_system_prompt

    return read_system_prompt(text)


Items = Annotated[
    str, Option("--items", metavar="NAME_OR_PATH", help="A built-in set, a file or a folder.")
]
Tools = Annotated[
    int | None, Option("--tools", min=1, metavar="N", help="A seeded subset of N whole tools.")
]
Offer = Annotated[
    int | None, Option("--offer", min=1, metavar="N", help="Offer N tools in each benchmark item.")
]
Split = Annotated[
    Literal["train", "validation", "test"] | None, Option("--split", help="Only this split.")
]
Without = Annotated[
    list[str] | None,
    Option("--without", metavar="CONDITION", help="Leave a condition out; may be repeated."),
]
Protocol = Annotated[
    Literal["reasoning-trap"] | None,
    Option("--protocol", help="Follow a paper's method, and list the deviations from it."),
]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="Seeds subsets and sampling.")]

Device = Annotated[
    str | None, Option("--device", help="cpu, cuda, cuda:N or mps. By default the fastest.")
]
Dtype = Annotated[
    str | None, Option("--dtype", help="fp32 or bf16. By default bf16 on CUDA, else fp32.")
]
Think = Annotated[
    Literal["on", "off"] | None,
    Option("--think", help="Whether the model reasons first. By default as its template does."),
]
Backend = Annotated[
    Literal["native", "transformer-lens", "nnsight"],
    Option("--backend", help="What runs the model."),
]
NoCache = Annotated[bool, Option("--no-cache", help="Keep no replies or activations on disk.")]

Sites = Annotated[str | None, Option("--sites", metavar="SITE,...", help="By default all five.")]

Temperature = Annotated[float, Option("--temperature", metavar="T", help="0 is greedy.")]
Samples = Annotated[
    int, Option("--samples", min=1, metavar="N", help="Replies to draw for each item.")
]
TokenLimit = Annotated[
    int | None,
    Option("--max-new-tokens", min=1, metavar="N", help="By default 128, or 1024 when thinking."),
]
System = Annotated[
    str | None,
    Option(
        "--system", metavar="TEXT_OR_FILE", callback=_read, help="Add this to the system prompt."
    ),
]

Source = Annotated[str, Argument(metavar="MODEL", help="A Hub id, a folder or ref:NAME.")]
Base = Annotated[str | None, Option(metavar="MODEL", help="The checkpoint before training.")]
Transfer = Annotated[
    list[str] | None, Option(metavar="PATH", help="Other items to check the result on; may repeat.")
]
Turns = Annotated[
    int | None,
    Option(min=1, metavar="N", help="The most replies in an episode. By default 8 if tools run."),
]
Budget = Annotated[float, Option(metavar="POINTS", help="Correct calls that may be lost.")]
Formats = Annotated[
    str, Option(metavar="FORMAT,...", help="gguf adds a control vector, tuned and scored.")
]
Rivals = Annotated[bool, Option("--rivals/--no-rivals", help="Score controls and cheap fixes.")]
References = Annotated[
    list[str] | None,
    Option(
        "--reference",
        metavar="NAME_OR_PATH",
        help="Ordinary inputs; repeat for several. By default arithmetic and chat.",
    ),
]

Out = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="The run folder. By default runs/COMMAND-HASH."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace another run in that folder.")]
Json = Annotated[bool, Option("--json", help="Print only the result on stdout, as JSON.")]


def tools_option(default: int) -> Any:
    """`--tools`, for a command that takes only part of the benchmark unless told otherwise."""
    meaning = f"A seeded subset of N whole tools; by default {default} of the benchmark."
    return Option("--tools", min=1, metavar="N", help=meaning)


def listed(text: str | None) -> list[str] | None:
    return [part.strip() for part in text.split(",")] if text else None


def by_name(paths: Sequence[str]) -> dict[str, str]:
    """Each path under its stem, or whole if two stems are alike."""
    named = {Path(path).stem: path for path in paths}
    return named if len(named) == len(paths) else {path: path for path in paths}


def thinking(choice: Think) -> bool | None:
    """`--think` as `load_model` takes it."""
    return None if choice is None else choice == "on"
