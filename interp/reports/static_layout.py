"""The title, axes and legend of a figure that matplotlib redraws, fitted to the figure's width."""

import html
from itertools import pairwise
from typing import Any

from interp.reports.finishing import wrapped

_MOST_COLUMNS = 4


def apply_layout(axes: Any, layout: Any) -> None:
    """Carry a plotly layout over to the axes on which its traces have been drawn."""
    for name, axis, source in (("x", axes.xaxis, layout.xaxis), ("y", axes.yaxis, layout.yaxis)):
        axis.set_label_text(plain_text(source.title.text or ""))
        if source.range:
            axes.set(**{f"{name}lim": source.range})
        elif source.rangemode == "tozero":
            axes.set(**{f"{name}lim": (min(0, axis.get_view_interval()[0]), None)})
        if (source.tickformat or "").endswith("%"):
            axis.set_major_formatter("{x:.0%}")
    for shape in layout.shapes:
        axes.axhline(shape.y0, color=shape.line.color, linewidth=0.8, zorder=1)
    if layout.title.text:
        _title(axes.figure, layout.title.text)
    if not axes.images:
        axes.grid(axis="y", color="#e9ebef")
        axes.set_axisbelow(True)
    if layout.showlegend and axes.get_legend_handles_labels()[0]:
        _legend(axes)


def fit_labels(axes: Any) -> None:
    """Wrap a long title of the y axis, and turn labels of the x axis that run into each other."""
    axes.figure.get_layout_engine().execute(axes.figure)
    title = axes.yaxis.label
    excess = title.get_window_extent().height / axes.get_window_extent().height
    if excess > 1.1:
        title.set_text(
            "\n".join(wrapped(title.get_text(), max(16, int(len(title.get_text()) / excess))))
        )
    labels = [label for label in axes.get_xticklabels() if label.get_text()]
    boxes = [label.get_window_extent().padded(1) for label in labels]
    if any(box.overlaps(after) for box, after in pairwise(boxes)):
        room = axes.get_window_extent().width / len(labels) / boxes[0].height
        for label in labels:
            label.set(rotation=30 if room > 2 else 90, ha="right", rotation_mode="anchor")
            label.set(va="top" if room > 2 else "center")


def plain_text(label: str) -> str:
    """Unescape a label, and replace its control characters, which would break an SVG file."""
    return "".join(c if c.isprintable() else "\ufffd" for c in html.unescape(label))


def _title(page: Any, text: str) -> None:
    texts = [plain_text(line) for line in text.split("<br>")]
    for characters in range(max(map(len, texts)) + 10, 10, -3):
        lines = [line for text in texts for line in wrapped(text, characters)]
        title = page.suptitle("\n".join(lines), x=0.01, ha="left", fontsize="medium")
        if title.get_window_extent().width <= 0.98 * page.bbox.width:
            return


def _legend(axes: Any) -> None:
    page = axes.figure
    for columns in range(_MOST_COLUMNS, 0, -1):
        legend = page.legend(
            loc="outside lower left", ncols=columns, columnspacing=1, handletextpad=0.4
        )
        if columns == 1 or legend.get_window_extent().width <= 0.98 * page.bbox.width:
            return
        legend.remove()
