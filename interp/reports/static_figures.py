"""Redrawing the plotly figures with matplotlib, for papers and for pages that run no scripts.

Plotly's own exporter, Kaleido, is not used because it needs a browser, which a server or a CI job
seldom has.
"""

import io
import warnings
from typing import Any

import numpy as np
import plotly.graph_objects as go

from interp.errors import InterpError, import_extra
from interp.reports.figure_size import DEFAULT_SIZE, PIXELS_AN_INCH, FigureSize
from interp.reports.figures import SMALLEST_PLOT
from interp.reports.static_layout import apply_layout, fit_labels, plain_text

_POINTS_A_PIXEL = 72 / PIXELS_AN_INCH
_NARROW_INCHES, _NARROW_FONT = 6, 8
_DASHES = {"dot": "2.5px,4.5px", "dash": "9px,8px"}
_MARKERS = {
    "square": "s", "diamond": "D", "triangle-up": "^", "triangle-down": "v", "triangle-left": "<",
    "triangle-right": ">", "cross": "P", "x": "X", "star": "*", "pentagon": "p",
}  # fmt: skip
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "legend.handlelength": 2.4,
    "lines.scale_dashes": False,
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


def still(
    figure: go.Figure,
    *,
    width: float | None = None,
    height: float | None = None,
    dpi: float | None = None,
) -> PngImage:
    """Turn a result's figure into an image, which shows even where no scripts run, as on GitHub.

    Args:
        figure: A figure from a result's `plot`, or one that was drawn with `interp.reports`.
        width: The width in inches. The default is 8.6.
        height: The height in inches. The default depends on the figure.
        dpi: The resolution of a PNG image in dots an inch. The default is 100.

    Returns:
        The bytes of a PNG file, which Jupyter shows as an image.

    Raises:
        InterpError: If the size is unusable, or if matplotlib, which comes with the `export` extra,
            is not installed.

    Example:
        ```python
        interp.still(result.plot())
        ```
    """
    return PngImage(draw(figure, "png", FigureSize(width, height, dpi)))


def draw(figure: go.Figure, kind: str, size: FigureSize = DEFAULT_SIZE) -> bytes:
    """Return the figure as the bytes of a file. `kind` is "svg", "pdf" or "png"."""
    matplotlib = import_extra("matplotlib", "export")
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    width, height, dpi = size.of(figure)
    style = _STYLE | ({"font.size": _NARROW_FONT} if width < _NARROW_INCHES else {})
    with matplotlib.rc_context(style), warnings.catch_warnings():
        if size.width or size.height:
            warnings.filterwarnings("error", "constrained_layout not applied")
        page = Figure(figsize=(width, height), dpi=PIXELS_AN_INCH, layout="constrained")
        FigureCanvasAgg(page)
        content = io.BytesIO()
        try:
            _fill(page.add_subplot(), figure)
            page.savefig(content, format=kind, dpi=dpi, metadata=_UNDATED[kind])
        except UserWarning as error:
            if "constrained_layout" not in str(error):
                raise
            raise InterpError(
                f"The figure's title, labels and legend do not fit in {width:g} by {height:g} "
                "inches. Raise the width or the height."
            ) from error
    return content.getvalue()


def _fill(axes: Any, figure: go.Figure) -> None:
    shown = [trace for trace in figure.data if trace.visible != "legendonly"]
    scatters = [trace for trace in shown if trace.type == "scatter"]
    _bars(axes, [trace for trace in shown if trace.type == "bar"], figure.layout.barmode)
    for trace in shown:
        if trace.type == "heatmap":
            _heatmap(axes, trace)
    for trace in scatters:
        _scatter(axes, trace)
    if scatters and all(isinstance(x, int | np.integer) for trace in scatters for x in trace.x):
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    apply_layout(axes, figure.layout)
    fit_labels(axes)
    # Points were set apart for a plot area of a certain size, so in a smaller one they shrink too.
    scale = min(1, *(axes.get_window_extent().size / SMALLEST_PLOT))
    for line in axes.lines:
        if line.get_linestyle() == "None":
            line.set_markersize(scale * line.get_markersize())


def _scatter(axes: Any, trace: Any) -> None:
    x = [np.nan if place is None else place for place in _plain(trace.x)]
    y = np.array(trace.y, dtype=float)
    if trace.fill:
        *colour, alpha = map(float, trace.fillcolor.removeprefix("rgba(").rstrip(")").split(","))
        axes.fill(x, y, color=np.array(colour) / 255, alpha=alpha, linewidth=0)
        return
    colour = trace.line.color or trace.marker.color
    if trace.error_x.array is not None or trace.error_y.array is not None:
        whiskers = {"xerr": _whiskers(trace.error_x), "yerr": _whiskers(trace.error_y)}
        axes.errorbar(x, y, fmt="none", color=colour, elinewidth=0.8, **whiskers)
    marker = _MARKERS.get(trace.marker.symbol, "o") if "markers" in trace.mode else ""
    sizes = _POINTS_A_PIXEL * np.array(trace.marker.size or 5, dtype=float)
    (line,) = axes.plot(
        x,
        y,
        label=None if trace.showlegend is False else plain_text(trace.name or ""),
        color=colour,
        linestyle=_line_style(trace.line.dash) if "lines" in trace.mode else "None",
        linewidth=_POINTS_A_PIXEL * (trace.line.width or 2),
        marker=marker,
        markersize=sizes.min() * {"*": 1.4, "D": 0.85}.get(marker, 1),
        markeredgewidth=0,
    )
    if marker and sizes.ndim:
        for index in np.flatnonzero(sizes > sizes.min()):
            style = {"color": line.get_color(), "markersize": sizes[index], "markeredgewidth": 0}
            axes.plot([x[index]], [y[index]], marker=marker, **style)


def _line_style(dash: str | None) -> Any:
    lengths = _DASHES.get(dash or "", dash or "")
    if not lengths.endswith("px"):
        return "-"
    return 0, [_POINTS_A_PIXEL * float(part.removesuffix("px")) for part in lengths.split(",")]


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
            label=plain_text(trace.name),
            error_kw={"linewidth": 0.8},
        )
    if names:
        _label_columns(axes, names)


def _heatmap(axes: Any, trace: Any) -> None:
    diverges = trace.zmin is not None and trace.zmin < 0
    colours = ("RdBu" if diverges else "OrRd") + ("_r" if trace.reversescale else "")
    cells = np.array(trace.z, dtype=float)
    image = axes.imshow(cells, cmap=colours, vmin=trace.zmin, vmax=trace.zmax, aspect="auto")
    axes.figure.colorbar(image, label=plain_text(trace.colorbar.title.text))
    axes.set_yticks(range(len(cells)), _plain(trace.y))
    _label_columns(axes, _plain(trace.x))


def _label_columns(axes: Any, names: list[Any]) -> None:
    numeric = all(isinstance(name, int | float) for name in names)
    every = 1 + int(len(names) / (2.3 * axes.figure.get_figwidth())) if numeric else 1
    axes.set_xticks(range(0, len(names), every), names[::every])


def _whiskers(error: Any) -> np.ndarray | None:
    if error.array is None:
        return None
    return np.nan_to_num(np.array([error.arrayminus, error.array], dtype=float)).clip(min=0)


def _plain(labels: Any) -> list[Any]:
    return [plain_text(label) if isinstance(label, str) else label for label in labels]
