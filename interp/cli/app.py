"""The commands, and how their failures reach the user.

Each command imports its work when it runs, so that `--help` does not wait for torch.
"""

import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import interp
from interp import processes
from interp.cli.cache import cache
from interp.cli.calibrate import calibrate
from interp.cli.compare import compare
from interp.cli.divergence import divergence
from interp.cli.evaluate import evaluate
from interp.cli.explain import explain
from interp.cli.export import export
from interp.cli.items import items
from interp.cli.judge import judge
from interp.cli.patch import patch
from interp.cli.probe import probe
from interp.cli.review import review
from interp.cli.steer import steer
from interp.cli.study import study
from interp.cli.terminal import say
from interp.cli.train import train
from interp.errors import InterpError

_BAD_INPUT = 2
_INTERRUPTED = 130
_WITHOUT_A_MODEL = ("judge", "review", "items", "export", "cache")

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(study)
app.command()(divergence)
app.command()(evaluate)
app.command()(judge)
app.command()(review)
app.command()(items)
app.command()(probe)
app.command()(patch)
app.command()(explain)
app.command()(steer)
app.command()(calibrate)
app.command()(export)
app.command()(train)
app.command()(compare)
app.add_typer(cache, name="cache")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"interp {interp.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find, explain and fix tool misuse in language models."""
    processes.join()
    if not processes.is_main() and context.invoked_subcommand in _WITHOUT_A_MODEL:
        raise typer.Exit


def main(argv: Sequence[str] | None = None) -> int:
    """Run one `interp` command, as the shell does.

    Args:
        argv: The words after `interp`. By default they come from `sys.argv`.

    Returns:
        The exit status. It is 0 for success, 2 for bad input and 130 after Ctrl-C. The regression
        check of `evaluate` and `judge` gives 3 for a regression and 4 when it is inconclusive.

    Example:
        ```python
        from interp.cli import main

        status = main(["evaluate", "ref:rl", "--tools", "4"])
        ```
    """
    arguments = list(sys.argv[1:] if argv is None else argv)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(args=list(arguments), prog_name="interp", obj=arguments)
        except InterpError as error:
            say(f"error: {error}")
            return _BAD_INPUT
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            say(f"error: {place}{error.strerror or error}")
            return _BAD_INPUT
        except SystemExit as stop:
            # Typer ends every run this way, and turns Ctrl-C into a status.
            if stop.code == _INTERRUPTED:
                say("Interrupted. The same command picks up whatever was cached.")
            return int(stop.code or 0)
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    if processes.is_main():
        say(f"warning: {' '.join(str(message).split())}")
