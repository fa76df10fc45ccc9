"""Progress bars and status lines, written to stderr by the main process."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from interp import processes

Advance = Callable[[float], None]
"""A function that is called with the amount of work done since its last call."""

_SECONDS_BETWEEN_LOG_LINES = 15


def announce(message: str) -> None:
    if processes.is_main():
        print(message, file=sys.stderr)


@contextmanager
def track(description: str, total: float) -> Iterator[Advance]:
    """Show the progress of some work, and yield the function that advances it towards `total`."""
    console = Console(stderr=True)
    if not processes.is_main():
        yield lambda _: None
        return
    if total <= 0 or not (console.is_terminal or console.is_jupyter):
        yield _log_lines(description, total)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, speed_estimate_period=600
    ) as progress:
        task = progress.add_task(description, total=total)
        yield lambda amount: progress.advance(task, amount)


def _log_lines(description: str, total: float) -> Advance:
    """Report progress as an occasional line, because a bar cannot be redrawn in a log file."""
    started = last_line = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, last_line
        done += amount
        now = time.monotonic()
        if now - last_line >= _SECONDS_BETWEEN_LOG_LINES and 0 < done < total:
            last_line = now
            left = (now - started) * (total - done) / done
            print(f"{description}: {done / total:.0%}, about {left:.0f} s left", file=sys.stderr)

    return advance
