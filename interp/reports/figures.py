"""Plotly figures in the style that all reports share.

Labels are escaped here, so that plotly shows them as text and never reads them as markup.
"""

import html
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike
from plotly.colors import hex_to_rgb

from interp.statistics.schema import IntervalLists

Values: TypeAlias = ArrayLike | Sequence[float | None]
"""Numbers to draw. None or NaN leaves a gap."""

# Paul Tol's vibrant and muted schemes, which stay distinct for colour-blind readers.
_PALETTE = ("#0077bb", "#ee7733", "#009988", "#cc3311", "#aa4499", "#999933", "#332288", "#33bbee")
GREY, INK = "#8a909c", "#1f2530"
_CONDITION_COLOURS = {
    "no_tool": "#cc3311",
    "distractor": "#ee7733",
    "near_miss": "#aa4499",
    "missing_argument": "#999933",
    "irrelevance": "#882255",
    "control": "#009988",
    "answerable": "#33bbee",
    "arithmetic": "#0077bb",
    "chat": "#332288",
}
SMALLEST_PLOT = (600, 300)
"""The least width and height, in pixels, of a plot area whose markers have their full size."""
_AXIS = {"gridcolor": "#e9ebef", "linecolor": "#c5cad3", "zeroline": False, "automargin": True}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "colorway": _PALETTE,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "xaxis": {**_AXIS, "showgrid": False},
        "yaxis": _AXIS,
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 0,
            "yref": "container",
            "yanchor": "bottom",
            "itemsizing": "constant",
            "tracegroupgap": 0,
        },
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "hoverlabel": {"namelength": -1},
    }
}


def colour_of(key: str | int) -> str:
    """Choose a colour that is the same in every figure.

    Args:
        key: A name, or a position in the palette. Each built-in condition has a fixed colour, and
            any other name gets one by its hash.

    Returns:
        The colour as a hex string.

    Example:
        ```python
        interp.reports.colour_of("no_tool")  # "#cc3311"
        ```
    """
    if isinstance(key, int):
        return _PALETTE[key % len(_PALETTE)]
    return _CONDITION_COLOURS.get(key) or colour_of(zlib.crc32(key.encode(errors="replace")))


def new_figure(x_title: str, y_title: str, *, percent: bool = False) -> go.Figure:
    """Make an empty figure in the shared style.

    Args:
        x_title: The title of the x axis.
        y_title: The title of the y axis.
        percent: Whether the y axis runs from 0 to 100%.

    Returns:
        A plotly figure to draw on with `add_line` or `add_bars`.

    Example:
        ```python
        figure = interp.reports.new_figure("condition", "share of replies", percent=True)
        ```
    """
    figure = go.Figure(layout={"template": _TEMPLATE, "height": 400, "showlegend": True})
    figure.update_xaxes(title_text=escaped(x_title))
    figure.update_yaxes(title_text=escaped(y_title))
    if percent:
        figure.update_yaxes(range=[-0.02, 1.02], tickformat=".0%", hoverformat=".1%")
    return figure


def add_line(
    figure: go.Figure,
    name: str,
    x: Iterable[Any],
    y: Values,
    low: Values | None = None,
    high: Values | None = None,
    *,
    colour: str | None = None,
    dash: Literal["solid", "dash", "dot"] = "solid",
) -> None:
    """Draw a line on a figure, with its interval as a shaded band.

    Args:
        figure: The figure to draw on.
        name: The name of the line in the legend.
        x: The positions along the x axis, as numbers or labels.
        y: The value at each position.
        low: The lower end of each interval. The band is drawn where both ends are known.
        high: The upper end of each interval.
        colour: A hex colour. The default is `colour_of(name)`.
        dash: The style of the line.

    Example:
        ```python
        figure = interp.reports.new_figure("layer", "AUROC")
        interp.reports.add_line(figure, "probe", [0, 1], [0.6, 0.9], [0.5, 0.8], [0.7, 1.0])
        ```
    """
    colour = colour or colour_of(name)
    places = _labels(x)
    shared = {"name": escaped(name), "legendgroup": escaped(name)}
    if low is not None and high is not None:
        lows, highs = _floats(low), _floats(high)
        known = np.flatnonzero(np.isfinite(lows) & np.isfinite(highs))
        figure.add_scatter(
            x=[places[i] for i in (*known, *known[::-1])],
            y=[*highs[known], *lows[known[::-1]]],
            mode="none",
            fill="toself",
            fillcolor="rgba({}, {}, {}, 0.15)".format(*hex_to_rgb(colour)),
            hoverinfo="skip",
            showlegend=False,
            **shared,
        )
    figure.add_scatter(
        x=places,
        y=_floats(y).tolist(),
        mode="lines+markers",
        line={"color": colour, "dash": dash, "width": 2},
        marker={"size": 5},
        **shared,
    )


def add_curve(
    figure: go.Figure, name: str, curve: IntervalLists, *, colour: str | None = None
) -> None:
    """Draw a line with one value and interval for each layer."""
    layers = range(len(curve["value"]))
    add_line(figure, name, layers, curve["value"], curve["low"], curve["high"], colour=colour)


def heatmap(
    table: pd.DataFrame,
    x_title: str,
    title: str,
    *,
    limits: tuple[float, float] | None = None,
    reverse: bool = False,
) -> go.Figure:
    """Draw a table's cells as colours. The scale is diverging if `limits` begins below zero."""
    figure, (least, most) = new_figure(x_title, ""), limits or (None, None)
    diverges = least is not None and least < 0
    figure.add_heatmap(
        z=table.to_numpy(dtype=float).tolist(),
        x=_labels(table.columns),
        y=_labels(table.index),
        zmin=least,
        zmax=most,
        colorscale="RdBu" if diverges else "OrRd",
        reversescale=reverse != diverges,
        colorbar={"title": escaped(title), "thickness": 12},
    )
    figure.update_yaxes(autorange="reversed", showgrid=False)
    return figure.update_layout(height=120 + 28 * len(table), showlegend=False)


def add_bars(
    figure: go.Figure,
    name: str,
    x: Iterable[Any],
    y: Values,
    low: Values | None = None,
    high: Values | None = None,
    *,
    colour: str | None = None,
) -> None:
    """Draw one series of bars on a figure, with their intervals as whiskers.

    Args:
        figure: The figure to draw on.
        name: The name of the series in the legend.
        x: The label of each bar.
        y: The height of each bar.
        low: The lower end of each interval. Whiskers are drawn if `high` is given too.
        high: The upper end of each interval.
        colour: A colour for the bars. The default is `colour_of(name)`.

    Example:
        ```python
        figure = interp.reports.new_figure("condition", "share of replies", percent=True)
        interp.reports.add_bars(figure, "hallucination", ["no_tool", "distractor"], [0.3, 0.5])
        ```
    """
    heights = _floats(y)
    whiskers = None
    if low is not None and high is not None:
        whiskers = {
            "array": (_floats(high) - heights).tolist(),
            "arrayminus": (heights - _floats(low)).tolist(),
            "color": INK,
            "thickness": 1,
        }
    figure.add_bar(
        name=escaped(name),
        x=_labels(x),
        y=heights.tolist(),
        error_y=whiskers,
        marker_color=colour or colour_of(name),
    )


def escaped(label: str) -> str:
    """Return a label in the form that plotly shows as text."""
    return html.escape(label, quote=False)


def _labels(values: Iterable[Any]) -> list[Any]:
    return [escaped(value) if isinstance(value, str) else value for value in values]


def _floats(values: Values) -> np.ndarray:
    return np.asarray(values, dtype=float)
