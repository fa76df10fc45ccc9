"""`interp export`"""

import warnings
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from interp.cli.terminal import printable, say
from interp.errors import InterpWarning

File = Annotated[Path, Argument(metavar="FILE", help="steering.safetensors, or its run folder.")]
Format = Annotated[
    Literal["safetensors", "gguf", "lora", "vllm-lens"], Option("--to", help="The format.")
]
Out = Annotated[
    Path | None, Option(metavar="PATH", help="A file, or a folder for lora. By default patch.*")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there.")]


def export(file: File, to: Format, out: Out = None, overwrite: Overwrite = False) -> None:
    """Write a patch for llama.cpp, vLLM or PEFT, and print the command that serves it."""
    from interp.steering import exports, load_steering
    from interp.steering.serving import serving_command, serving_notes
    from interp.steering.wording import difference

    patch = load_steering(file)
    suffix = next(suffix for suffix, name in exports.SUFFIXES.items() if name == to)
    # The difference is stated below whether or not it breaks the budget.
    with warnings.catch_warnings(action="ignore", category=InterpWarning):
        path = patch.export(out or f"patch{suffix}", to, overwrite)
    say(difference(patch.card, exports.FORMS[to]))
    for note in serving_notes(to, path, patch.card) if to != "safetensors" else ():
        say(note)
    say(f"Wrote {path}. To use it:")
    print(printable(serving_command(to, path, patch.card)))
