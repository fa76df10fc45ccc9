"""`interp export`: write a fix, or a run's figures and tables, in another format."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from interp.cli.outputs import check_inputs_survive
from interp.cli.terminal import printable, say
from interp.errors import InterpError, InterpWarning

if TYPE_CHECKING:
    from interp.reports.figure_size import FigureSize

File = Annotated[Path, Argument(metavar="FILE", help="A steering file, or a run folder.")]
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
        help="The format. For the whole fix, use weights, lora, gguf-lora or safetensors. For a "
        "control vector, use gguf or vllm-lens. For figures, use svg, pdf or png, and for "
        "tables, csv or latex.",
    ),
]
Out = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="The file to write, or the folder for weights, lora, figures and tables.",
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already at that path.")]
Width = Annotated[
    float | None, Option(metavar="INCHES", help="The width of each figure. The default is 8.6.")
]
Height = Annotated[
    float | None,
    Option(metavar="INCHES", help="The height of each figure. The default depends on the figure."),
]
Dpi = Annotated[
    int | None,
    Option(metavar="N", help="The resolution of png figures in dots an inch. The default is 100."),
]


def export(
    file: File,
    to: Format,
    out: Out = None,
    overwrite: Overwrite = False,
    width: Width = None,
    height: Height = None,
    dpi: Dpi = None,
) -> None:
    """Export a fix for llama.cpp, vLLM or PEFT, or a run's figures and tables for a paper."""
    from interp.reports import saving
    from interp.reports.figure_size import DEFAULT_SIZE, FigureSize

    size = FigureSize(width, height, dpi)
    if size != DEFAULT_SIZE and to not in saving.FIGURES:
        raise InterpError(
            f"--width, --height and --dpi apply to figures, and --to {to} writes none. "
            "Leave them out, or use --to svg, pdf or png."
        )
    if to in saving.FIGURES or to in saving.TABLES:
        _export_report(file, to, out or Path(to), overwrite, size)
    else:
        _export_steering(file, to, out, overwrite)


def _export_report(run: Path, to: str, out: Path, overwrite: bool, size: "FigureSize") -> None:
    from interp.reports import load_result, saving

    result = load_result(run)
    if out.suffix.lower() == f".{saving.TABLES.get(to, to)}":
        if to in saving.FIGURES:
            saving.save_block(result.plot(), out, overwrite, size)
        else:
            result.save_table(out, overwrite)
        say(f"Wrote {out}.")
    else:
        count = saving.save_all(result.report(), result.to_frame(), to, out, overwrite, size)
        say(f"Wrote {count} files to {out}.")


def _export_steering(file: Path, to: str, out: Path | None, overwrite: bool) -> None:
    from interp.steering import load_steering
    from interp.steering.export import writers
    from interp.steering.export.commands import engine_commands, write_modelfile
    from interp.steering.export.vector_commands import checking_commands, serving_notes
    from interp.steering.report.recommendation import verdict
    from interp.steering.report.summary import difference

    fix, out = load_steering(file), out or Path(writers.DEFAULT_NAMES[to])
    check_inputs_survive(out, [file, file / "steering.safetensors", fix.card["model"]["name"]])
    # The difference is stated below whether or not it breaks the budget.
    with warnings.catch_warnings(action="ignore", category=InterpWarning):
        path = fix.export(out, to, overwrite)
    if "compiled" in fix.card and to not in ("gguf", "vllm-lens"):
        say(verdict(fix.card))
    say(difference(fix.card, writers.FORMS[to]))
    for note in serving_notes(to, path, fix.card) if to != "safetensors" else ():
        say(note)
    say(f"Wrote {path}.")
    modelfile = write_modelfile(to, path, fix.card, overwrite)
    for heading, commands in engine_commands(to, path, fix.card, modelfile).items():
        say(heading)
        for command in commands:
            print(printable(command), flush=True)
    say("To check it, run the first command without the fix, and the second with it:")
    print(*map(printable, checking_commands(to, path, fix.card)), sep="\n")
