"""`interp export`"""

import warnings
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from interp.cli.terminal import printable, say
from interp.errors import InterpWarning

File = Annotated[Path, Argument(metavar="FILE", help="A patch, or a run folder.")]
Format = Annotated[
    Literal[
        "weights",
        "lora",
        "gguf-lora",
        "safetensors",
        "gguf",
        "vllm-lens",
        "svg",
        "pdf",
        "png",
        "csv",
        "latex",
    ],
    Option(
        "--to",
        metavar="FORMAT",
        help="The whole fix: weights, lora, gguf-lora, safetensors. A control vector: gguf, "
        "vllm-lens. Figures and tables: svg, pdf, png, csv, latex.",
    ),
]
Out = Annotated[
    Path | None,
    Option(metavar="PATH", help="A file; or a folder, for weights, lora, figures and tables."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there.")]


def export(file: File, to: Format, out: Out = None, overwrite: Overwrite = False) -> None:
    """Write a patch for llama.cpp, vLLM or PEFT, or a run's figures and tables for a paper."""
    from interp.reports import saving

    if to in saving.FIGURES or to in saving.TABLES:
        _export_report(file, to, out or Path(to), overwrite)
    else:
        _export_patch(file, to, out, overwrite)


def _export_report(run: Path, to: str, out: Path, overwrite: bool) -> None:
    from interp.reports import load_result, saving

    result = load_result(run)
    if out.suffix.lower() == f".{saving.TABLES.get(to, to)}":
        (result.save_figure if to in saving.FIGURES else result.save_table)(out, overwrite)
        say(f"Wrote {out}.")
    else:
        count = saving.save_all(result.report(), result.to_frame(), to, out, overwrite)
        say(f"Wrote {count} files to {out}.")


def _export_patch(file: Path, to: str, out: Path | None, overwrite: bool) -> None:
    from interp.steering import load_steering
    from interp.steering.export import writers
    from interp.steering.export.commands import engine_commands, write_modelfile
    from interp.steering.export.vector_commands import checking_commands, serving_notes
    from interp.steering.report.recommendation import verdict
    from interp.steering.report.summary import difference

    patch = load_steering(file)
    # The difference is stated below whether or not it breaks the budget.
    with warnings.catch_warnings(action="ignore", category=InterpWarning):
        path = patch.export(out or writers.DEFAULT_NAMES[to], to, overwrite)
    if "compiled" in patch.card and to not in ("gguf", "vllm-lens"):
        say(verdict(patch.card))
    say(difference(patch.card, writers.FORMS[to]))
    for note in serving_notes(to, path, patch.card) if to != "safetensors" else ():
        say(note)
    say(f"Wrote {path}.")
    modelfile = write_modelfile(to, path, patch.card, overwrite)
    for heading, commands in engine_commands(to, path, patch.card, modelfile).items():
        say(heading)
        for command in commands:
            print(printable(command), flush=True)
    say("To check it, run the first without the patch, and the second with it:")
    print(*map(printable, checking_commands(to, path, patch.card)), sep="\n")
