"""Writing tables as CSV and LaTeX, escaped so that no cell is run as a formula or a command."""

import re
from collections.abc import Iterable

import pandas as pd

from interp.reports.page import cell_text

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d[\d.]*(e[+-]?\d+)?%?")
_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
}


def as_text_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def to_csv(table: pd.DataFrame) -> str:
    def safe(cell: object) -> object:
        return cell if cell is None or pd.api.types.is_number(cell) else as_text_cell(str(cell))

    return str(table.map(safe).rename(columns=safe).to_csv(index=False))


def to_latex(table: pd.DataFrame) -> str:
    """Write the table as a LaTeX `tabular` that uses the booktabs package."""

    def line(cells: Iterable[object]) -> str:
        texts = (cell_text(cell).translate(str.maketrans(_LATEX)) for cell in cells)
        return " & ".join(texts) + r" \\"

    rows = map(line, table.itertuples(index=False, name=None))
    opening = rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}"
    lines = [opening, r"\toprule", line(table.columns), r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])
