"""A scatter plot of remedies, in which no point or whisker lies on top of another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go

from interp.reports.figures import INK, SMALLEST_PLOT, escaped
from interp.reports.intervals import IntervalLike, format_interval
from interp.reports.remedy_styles import remedy_styles

# These are in the pixels of `SMALLEST_PLOT`.
_MARKER, _MARKERS_APART, _WHISKERS_APART, _STEP = 10, 15, 3, 3


@dataclass(frozen=True)
class RemedyPoint:
    """One remedy's two scores. Its `name` decides its colour, and `label` is what is shown."""

    name: str
    label: str
    x: IntervalLike
    y: IntervalLike


def add_remedies(figure: go.Figure, points: Sequence[RemedyPoint]) -> str:
    """Draw each remedy whose two scores are known, and fix the range of both axes.

    Earlier points are the last to be moved. The ends of a whisker are true wherever it is drawn.

    Returns:
        A note for the figure's title, which is empty unless a point had to be moved.
    """
    points = [p for p in points if np.isfinite([_ends(p.x), _ends(p.y)]).all()]
    if not points:
        return ""
    # The dimensions are the point, the axis, and then the low end, the value and the high end.
    scores = np.array([[_ends(point.x), _ends(point.y)] for point in points])
    axes = (figure.layout.xaxis, figure.layout.yaxis)
    for number, axis in enumerate(axes):
        axis.range = axis.range or _padded(scores[:, number])
    start, end = np.array([axis.range for axis in axes]).T
    pixel = (end - start) / SMALLEST_PLOT
    # A point is never moved to a score that cannot occur, such as a share above 100%.
    most = [1 if (axis.tickformat or "").endswith("%") else np.inf for axis in axes]
    limits = np.stack(
        [np.maximum(start + _MARKER * pixel, 0), np.minimum(end - _MARKER * pixel, most)]
    )
    shifts = _shifts(scores / pixel[:, None], limits / pixel)
    places = scores[..., 1] + shifts * pixel
    styles = remedy_styles([point.name for point in points])
    for point, (across, up), (x, y), (colour, _) in zip(
        points, scores, places, styles, strict=True
    ):
        xs, ys = [across[0], across[2], None, x, x], [y, y, None, up[0], up[2]]
        _add_stroke(figure, point, xs, ys, mode="lines", line={"color": colour, "width": 1})
    far = np.hypot(*shifts.T) > _MARKER / 2
    for number in np.flatnonzero(far).tolist():
        xs, ys = np.stack([places[number], scores[number, :, 1]], axis=1).tolist()
        dot = {"size": [0, 3], "color": INK, "opacity": 1, "line_width": 0}
        line = {"color": INK, "width": 0.6}
        _add_stroke(figure, points[number], xs, ys, mode="lines+markers", line=line, marker=dot)
    for point, (x, y), (colour, symbol) in zip(points, places, styles, strict=True):
        texts = [
            format_interval(score, axis.tickformat or ".2f")
            for score, axis in zip((point.x, point.y), axes, strict=True)
        ]
        figure.add_scatter(
            name=escaped(point.label),
            legendgroup=escaped(point.label),
            x=[x],
            y=[y],
            mode="markers",
            marker={"size": _MARKER, "symbol": symbol, "color": colour},
            hovertext=", ".join(texts),
            hoverinfo="name+text",
        )
    if not shifts.any():
        return ""
    return "Crowded points are set apart." + (
        " Black lines lead to their true places." if far.any() else ""
    )


def _add_stroke(
    figure: go.Figure, point: RemedyPoint, x: list[Any], y: list[Any], **style: Any
) -> None:
    group = escaped(point.label)
    figure.add_scatter(x=x, y=y, legendgroup=group, showlegend=False, hoverinfo="skip", **style)


def _ends(score: IntervalLike) -> np.ndarray:
    """The low end, the value and the high end. An end that is unknown is put at the value."""
    ends = np.array([score.get("low"), score.get("value"), score.get("high")], dtype=float)
    return np.where(np.isfinite(ends), ends, ends[1])


def _padded(values: np.ndarray) -> list[float]:
    margin = 0.05 * (float(np.ptp(values)) or 1)
    return [float(values.min()) - margin, float(values.max()) + margin]


def _shifts(scores: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """For each point, the shortest move in pixels that clears it of the points before it."""
    steps = [np.arange(-(side // _STEP), side // _STEP + 1) * _STEP for side in SMALLEST_PLOT]
    moves = np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 2)
    # A move along the y axis counts for more, since that axis is the shorter one.
    moves = moves[np.argsort(np.hypot(*(moves / SMALLEST_PLOT).T), kind="stable")]
    shifts = np.zeros((len(scores), 2))
    for number, score in enumerate(scores):
        places = score[:, 1] + moves
        clear = (((places >= limits[0]) & (places <= limits[1])) | (moves == 0)).all(axis=1)
        for other, shift in zip(scores[:number], shifts, strict=False):
            gaps = np.abs(places - other[:, 1] - shift)
            clear &= np.hypot(*gaps.T) >= _MARKERS_APART
            shared = np.minimum(score[:, 2], other[:, 2]) > np.maximum(score[:, 0], other[:, 0])
            # Whiskers that share a stretch of one axis are kept apart on the other.
            clear &= (gaps[:, shared[::-1]] >= _WHISKERS_APART - 1e-6).all(axis=1)
        shifts[number] = moves[clear.argmax()]
    return shifts
