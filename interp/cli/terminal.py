"""Printing to the terminal, so that text from models and files cannot act as control codes."""

import re
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from interp.reports import Report

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDTH_IN_A_PIPE = 160


def printable(text: str) -> str:
    """Spell out escape codes, direction overrides and whatever stdout cannot encode."""
    text = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, errors="backslashreplace").decode(encoding)


def say(message: str) -> None:
    """Print a message on stderr, which leaves stdout to the result."""
    print(printable(message), file=sys.stderr)


def print_report(report: "Report") -> None:
    """Print the finding and its table."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE)
    console.print(Text(printable(report.title), style="bold"))
    for sentence in report.finding:
        console.print(Text(printable(sentence)), soft_wrap=not console.is_terminal)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in report.summary.columns:
        table.add_column(Text(printable(str(column))), overflow="fold")
    for row in report.summary_rows():
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(table)
