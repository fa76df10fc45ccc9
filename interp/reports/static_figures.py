"""Redrawing the plotly figures with matplotlib, for papers and for pages that run no scripts.

Plotly's own exporter, Kaleido, is not used because it needs a browser, which a server or a CI job
seldom has.
"""

import html
import io
from typing import Any

import numpy as np
import plotly.graph_objects as go

from interp.errors import import_extra

_WIDTH, _PIXELS_AN_INCH = 8.6, 100
_DASHES = {"dot": ":", "dash": "--"}
_MARKERS = {"square": "s", "diamond": "D", "triangle-up": "^", "cross": "P", "x": "X"}
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "interp",
    "text.parse_math": False,
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


class PngImage(bytes):
    """A PNG image that Jupyter shows."""

    def _repr_png_(self) -> bytes:
        return bytes(self)

    def __repr__(self) -> str:
        return f"<PNG image of {len(self)} bytes>"


def still(figure: go.Figure) -> PngImage:
    """Turn a result's figure into an image, which shows even where no scripts run, as on GitHub.

    Args:
        figure: A figure from a result's `plot`, or one that was drawn with `interp.reports`.

    Returns:
        The bytes of a PNG file, which Jupyter shows as an image.

    Raises:
        InterpError: If matplotlib, which comes with the `export` extra, is not installed.

    Example:
        ```python
        interp.still(result.plot())
        ```
    """
    return PngImage(draw(figure, "png"))


def draw(figure: go.Figure, kind: str) -> bytes:
    """Return the figure as the bytes of a file. `kind` is "svg", "pdf" or "png"."""
    matplotlib = import_extra("matplotlib", "export")
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        size = (_WIDTH, (figure.layout.height or 400) / _PIXELS_AN_INCH)
        page = Figure(figsize=size, dpi=_PIXELS_AN_INCH, layout="constrained")
        axes = page.add_subplot()
        shown = [trace for trace in figure.data if trace.visible != "legendonly"]
        _bars(axes, [trace for trace in shown if trace.type == "bar"], figure.layout.barmode)
        for trace in shown:
            if trace.type == "heatmap":
                _heatmap(axes, trace)
            elif trace.type == "scatter":
                _scatter(axes, trace)
        _apply_layout(axes, figure.layout)
        content = io.BytesIO()
        page.savefig(content, format=kind, metadata=_UNDATED[kind])
    return content.getvalue()


def _scatter(axes: Any, trace: Any) -> None:
    x, y = _plain(trace.x), np.array(trace.y, dtype=float)
    if trace.fill:
        *colour, alpha = map(float, trace.fillcolor.removeprefix("rgba(").rstrip(")").split(","))
        axes.fill(x, y, color=np.array(colour) / 255, alpha=alpha, linewidth=0)
        return
    axes.errorbar(
        [np.nan if place is None else place for place in x],
        y,
        xerr=_whiskers(trace.error_x),
        yerr=_whiskers(trace.error_y),
        elinewidth=0.8,
        label=_text(trace.name),
        color=trace.line.color or trace.marker.color,
        linestyle=_DASHES.get(trace.line.dash, "-") if "lines" in trace.mode else "",
        marker=_MARKERS.get(trace.marker.symbol, "o") if "markers" in trace.mode else "",
        markersize=0.7 * (trace.marker.size or 5),
    )


def _bars(axes: Any, traces: list[Any], mode: str | None) -> None:
    names = list(dict.fromkeys(name for trace in traces for name in _plain(trace.x)))
    side_by_side = 1 if mode == "overlay" else len(traces)
    for number, trace in enumerate(traces):
        shift = 0.6 * ((number % side_by_side + 0.5) / side_by_side - 0.5)
        axes.bar(
            [names.index(name) + shift for name in _plain(trace.x)],
            np.array(trace.y, dtype=float),
            0.6 / side_by_side,
            yerr=_whiskers(trace.error_y),
            color=trace.marker.color,
            label=_text(trace.name),
            error_kw={"linewidth": 0.8},
        )
    if names:
        _label_columns(axes, names)


def _heatmap(axes: Any, trace: Any) -> None:
    diverges = trace.zmin is not None and trace.zmin < 0
    colours = ("RdBu" if diverges else "OrRd") + ("_r" if trace.reversescale else "")
    cells = np.array(trace.z, dtype=float)
    image = axes.imshow(cells, cmap=colours, vmin=trace.zmin, vmax=trace.zmax, aspect="auto")
    axes.figure.colorbar(image, label=_text(trace.colorbar.title.text))
    axes.set_yticks(range(len(cells)), _plain(trace.y))
    _label_columns(axes, _plain(trace.x))


def _label_columns(axes: Any, names: list[Any]) -> None:
    numeric = all(isinstance(name, int | float) for name in names)
    every = 1 + len(names) // 20 if numeric else 1
    slant = {"rotation": 30, "ha": "right"} if not numeric and len(names) > 6 else {}
    axes.set_xticks(range(0, len(names), every), names[::every], **slant)


def _apply_layout(axes: Any, layout: Any) -> None:
    for name, axis, source in (("x", axes.xaxis, layout.xaxis), ("y", axes.yaxis, layout.yaxis)):
        axis.set_label_text(_text(source.title.text or ""))
        if source.range:
            axes.set(**{f"{name}lim": source.range})
        if (source.tickformat or "").endswith("%"):
            axis.set_major_formatter("{x:.0%}")
    if layout.title.text:
        lines = map(_text, layout.title.text.split("<br>"))
        axes.set_title("\n".join(lines), loc="left", fontsize=10)
    for shape in layout.shapes:
        axes.axhline(shape.y0, color=shape.line.color, linewidth=0.8)
    if layout.showlegend and axes.get_legend_handles_labels()[0]:
        axes.grid(axis="y", color="#e9ebef")
        axes.set_axisbelow(True)
        axes.figure.legend(loc="outside upper left", ncols=4)


def _whiskers(error: Any) -> np.ndarray | None:
    if error.array is None:
        return None
    return np.nan_to_num(np.array([error.arrayminus, error.array], dtype=float)).clip(min=0)


def _text(label: str) -> str:
    """Unescape a label, and replace its control characters, which would break an SVG file."""
    return "".join(c if c.isprintable() else "\ufffd" for c in html.unescape(label))


def _plain(labels: Any) -> list[Any]:
    return [_text(label) if isinstance(label, str) else label for label in labels]
