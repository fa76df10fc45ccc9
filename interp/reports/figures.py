"""One look for every figure. Labels pass through here as text, never as plotly's markup."""

import html
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike
from plotly.colors import hex_to_rgb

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
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "x")
_AXIS = {"gridcolor": "#e9ebef", "linecolor": "#c5cad3", "zeroline": False, "automargin": True}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "colorway": _PALETTE,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "xaxis": {**_AXIS, "showgrid": False},
        "yaxis": _AXIS,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "hoverlabel": {"namelength": -1},
    }
}


def colour_of(key: str | int) -> str:
    """A condition's fixed colour, a stable one for any other name, or the n-th of the palette."""
    if isinstance(key, int):
        return _PALETTE[key % len(_PALETTE)]
    return _CONDITION_COLOURS.get(key) or colour_of(zlib.crc32(key.encode(errors="replace")))


def new_figure(x_title: str, y_title: str, *, percent: bool = False) -> go.Figure:
    """An empty figure in the shared style. With `percent`, the y axis runs from 0 to 100%."""
    figure = go.Figure(layout={"template": _TEMPLATE, "height": 400, "showlegend": True})
    figure.update_xaxes(title_text=_text(x_title))
    figure.update_yaxes(title_text=_text(y_title))
    if percent:
        figure.update_yaxes(range=[-0.02, 1.02], tickformat=".0%", hoverformat=".1%")
    return figure


def add_line(
    figure: go.Figure,
    name: str,
    x: Iterable[Any],
    y: ArrayLike,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    *,
    colour: str | None = None,
    dash: Literal["solid", "dash", "dot"] = "solid",
) -> None:
    """Draw a line, in a band from `low` to `high` wherever both are known."""
    colour = colour or colour_of(name)
    places = _labels(x)
    shared = {"name": _text(name), "legendgroup": _text(name)}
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
    figure: go.Figure, name: str, band: Mapping[str, Any], *, colour: str | None = None
) -> None:
    """Draw `value`, `low` and `high`, each a list by layer."""
    layers = range(len(band["value"]))
    add_line(figure, name, layers, band["value"], band["low"], band["high"], colour=colour)


def add_point(
    figure: go.Figure, name: str, x: Mapping[str, Any], y: Mapping[str, Any], number: int
) -> None:
    """The `number`-th marker of a scatter. Each place has a `value`, and perhaps an interval."""

    def whiskers(band: Mapping[str, Any]) -> dict[str, Any] | None:
        if band.get("low") is None:
            return None
        lengths = {"array": [band["high"] - band["value"]]}
        return {**lengths, "arrayminus": [band["value"] - band["low"]], "thickness": 1, "width": 0}

    figure.add_scatter(
        name=_text(name),
        x=[x["value"]],
        y=[y["value"]],
        error_x=whiskers(x),
        error_y=whiskers(y),
        mode="markers",
        marker={"size": 12, "symbol": _SYMBOLS[number % len(_SYMBOLS)], "color": colour_of(number)},
    )


def heatmap(
    table: pd.DataFrame,
    x_title: str,
    title: str,
    *,
    limits: tuple[float, float] | None = None,
    reverse: bool = False,
) -> go.Figure:
    """The table's cells as colours. Limits on both sides of zero get a diverging scale."""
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
        colorbar={"title": _text(title), "thickness": 12},
    )
    figure.update_yaxes(autorange="reversed", showgrid=False)
    return figure.update_layout(height=120 + 28 * len(table), showlegend=False)


def add_bars(
    figure: go.Figure,
    name: str,
    x: Iterable[Any],
    y: ArrayLike,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    *,
    colour: str | None = None,
) -> None:
    """Draw one series of bars, with whiskers from `low` to `high`."""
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
        name=_text(name),
        x=_labels(x),
        y=heights.tolist(),
        error_y=whiskers,
        marker_color=colour or colour_of(name),
    )


def _text(label: str) -> str:
    return html.escape(label, quote=False)


def _labels(values: Iterable[Any]) -> list[Any]:
    return [_text(value) if isinstance(value, str) else value for value in values]


def _floats(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, dtype=float)
