"""Saving a report's figures and tables as files, for use in a paper."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

from interp.errors import InterpError
from interp.reports.figure_size import DEFAULT_SIZE, FigureSize
from interp.reports.page import Report
from interp.reports.static_figures import draw
from interp.reports.tables import to_csv, to_latex
from interp.storage import staged_file, staged_folder

FIGURES = ("svg", "pdf", "png")
TABLES = {"csv": "csv", "latex": "tex"}
"""The file suffix of each table format."""


def save_block(
    block: go.Figure | pd.DataFrame,
    path: str | Path,
    overwrite: bool,
    size: FigureSize = DEFAULT_SIZE,
) -> Path:
    """Write one figure or table in the format that the suffix of `path` names."""
    path = Path(path).expanduser()
    kind, is_figure = path.suffix.lower().removeprefix("."), isinstance(block, go.Figure)
    if kind not in (usable := FIGURES if is_figure else TABLES.values()):
        raise InterpError(f"{path} does not say which format. End it with .{', .'.join(usable)}.")
    content = _content(block, kind, size)
    with staged_file(path, overwrite=overwrite) as stage:
        stage.write_bytes(content)
    return path


def save_all(
    report: Report,
    frame: pd.DataFrame,
    to: str,
    folder: Path,
    overwrite: bool,
    size: FigureSize = DEFAULT_SIZE,
) -> int:
    """Write all of a report's figures or tables in the format `to`, and return how many there are.

    Each file is numbered and named after its section. With "csv", `frame` is written too.
    """
    if (folder.expanduser() / "results.json").exists():
        raise InterpError(f"{folder} is a run folder, which is never replaced. Choose another.")
    suffix, wanted = TABLES.get(to, to), go.Figure if to in FIGURES else pd.DataFrame
    blocks = [(name, block) for name, block in _named(report) if isinstance(block, wanted)]
    files = {f"{number:02}-{name}": block for number, (name, block) in enumerate(blocks, 1)}
    files |= {"measurements": frame} if to == "csv" else {}
    with staged_folder(folder, [to, report.title, report.finding], overwrite=overwrite) as stage:
        for name, block in files.items():
            (stage / f"{name}.{suffix}").write_bytes(_content(block, suffix, size))
    return len(files)


def _named(report: Report) -> Iterator[tuple[str, object]]:
    yield "summary", report.summary
    for section in report.sections:
        name = "-".join(re.findall("[a-z0-9]+", section.title.lower()))[:50]
        yield from ((name, block) for block in section.blocks)


def _content(block: go.Figure | pd.DataFrame, suffix: str, size: FigureSize) -> bytes:
    if isinstance(block, go.Figure):
        return draw(block, suffix, size)
    return (to_csv(block) if suffix == "csv" else to_latex(block)).encode(errors="replace")
