"""The parts of a report, and their rendering as one HTML file that opens offline."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import jinja2
import pandas as pd
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from interp.storage import to_plain

_UNWANTED_TAG = re.compile(r"<(?!br>|/?extra>)")


@dataclass(frozen=True)
class ReplyCard:
    """One reply as a report shows it, in a list of `Replies`."""

    title: str
    tags: Mapping[str, Sequence[str]]
    """The labels by which a reader can filter, keyed by the name of each filter."""
    texts: Mapping[str, str]
    """The texts to show, such as the request and the reply, keyed by their headings."""
    shades: Mapping[str, Sequence[tuple[str, float]]] = field(default_factory=dict)
    """For any text to highlight, its tokens, each with a weight from 0 to 1."""


@dataclass(frozen=True)
class Replies:
    """A list of reply cards that the reader can filter and search. A report has at most one."""

    cards: Sequence[ReplyCard]


@dataclass(frozen=True)
class Link:
    """A table cell that opens the replies with these tags."""

    text: str
    tags: Mapping[str, str]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Code:
    """A block of text that is shown exactly as written, such as a command."""

    text: str


Block: TypeAlias = str | Code | go.Figure | pd.DataFrame | Replies


@dataclass(frozen=True)
class Section:
    """A heading with its paragraphs, figures, tables and replies. A table's index is not shown."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, kw_only=True)
class Report:
    """The content of report.html as plain data. `Result.report` returns one.

    Example:
        ```python
        report = interp.load_result("runs/smollm2").report()
        print(report.finding[0])
        ```
    """

    title: str
    finding: Sequence[str]
    """The sentences that open the report, the most important first."""
    summary: pd.DataFrame
    """The table that follows the finding. A terminal and Jupyter show it too."""
    sections: Sequence[Section] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """The models, items and settings behind the result, which are listed at the end."""

    def to_html(self) -> str:
        """Return the whole report as one HTML page that needs no other file."""
        blocks = [block for section in self.sections for block in section.blocks]
        has_figures = any(isinstance(block, go.Figure) for block in blocks)
        return _render("report.html", report=self, plotly=get_plotlyjs() if has_figures else "")

    def summary_html(self) -> str:
        """Return the finding and its table as an HTML fragment without scripts."""
        return _render("summary.html", report=self)

    def summary_rows(self) -> list[list[str]]:
        """Return the cells of the summary table as text, row by row."""
        return [[cell_text(cell) for cell in row] for row in _rows(self.summary)]


def _render(template: str, **values: Any) -> str:
    page = _environment().get_template(template).render(**values)
    # A reply cut in the middle of a character can hold a lone surrogate.
    return page.encode(errors="replace").decode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("interp.reports", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    environment.filters.update(
        cell=cell_text,
        rows=_rows,
        flatten=_flatten,
        figure_data=lambda figure: _without_markup(json.loads(figure.to_json())),
        card_data=lambda replies: [to_plain(vars(card)) for card in replies.cards],
    )
    environment.tests.update(
        figure=lambda block: isinstance(block, go.Figure),
        table=lambda block: isinstance(block, pd.DataFrame),
        code=lambda block: isinstance(block, Code),
        link=lambda cell: isinstance(cell, Link),
    )
    return environment


def _rows(table: pd.DataFrame) -> list[tuple[Any, ...]]:
    return list(table.itertuples(index=False, name=None))


def cell_text(value: Any) -> str:
    if value is None or (pd.api.types.is_scalar(value) and pd.isna(value)):
        return "n/a"
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 1e5 else f"{value:.2e}"
    return str(value)


def _flatten(value: Any, path: str = "") -> list[tuple[str, str]]:
    """Turn nested settings into pairs of a dotted name and its text."""
    value = to_plain(value)
    if isinstance(value, list) and any(isinstance(inner, dict) for inner in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return [(path, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))]
    prefix = f"{path}." if path else ""
    return [pair for key, inner in value.items() for pair in _flatten(inner, f"{prefix}{key}")]


def _without_markup(value: Any) -> Any:
    """Escape all but layout tags, since plotly would draw links and styles from any label."""
    if isinstance(value, dict):
        return {key: _without_markup(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_without_markup(inner) for inner in value]
    return _UNWANTED_TAG.sub("&lt;", value) if isinstance(value, str) else value
