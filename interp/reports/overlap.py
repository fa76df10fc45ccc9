"""Restyling lines and their markers, so that one can be seen where another lies on top of it.

No value is moved. A line that runs along an earlier one gets gaps, and a marker that lies under a
later one grows until it shows around it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go

# The lengths of a dash and a gap in pixels. Their sums differ, so that dashes never stay aligned.
_PATTERNS = ((9, 8), (2.5, 4.5), (4.5, 6.5), (4, 9), (1.5, 3.5), (5, 14), (2, 7), (5, 18))
_DASHES = ("solid", *(f"{dash}px,{gap}px" for dash, gap in _PATTERNS))
_RANK_OF_DASH = {"dash": 1, "dot": 2}
# These two are shares of the range of the y axis.
_LINES_TOUCH, _MARKERS_TOUCH = 0.008, 0.018
_MOST_MARKERS, _RING = 12, 4.5


@dataclass
class _Line:
    trace: Any
    x: np.ndarray
    y: np.ndarray
    rank: int
    """The position of the line's pattern in `_DASHES`."""

    def at(self, x: np.ndarray) -> np.ndarray:
        order = np.argsort(self.x)
        return np.interp(x, self.x[order], self.y[order], left=np.nan, right=np.nan)


def separate_lines(figure: go.Figure) -> None:
    """Restyle the lines of a figure's legend. Later lines are drawn on top of earlier ones."""
    lines = _lines_of(figure)
    values = [value for line in lines for value in line.y if np.isfinite(value)]
    if not values:
        return
    span = float(np.ptp(figure.layout.yaxis.range or values))
    for number, line in enumerate(lines):
        beneath = [other for other in lines[:number] if _run_along(line, other, span)]
        alike = [o for o in lines[:number] if o.trace.line.color == line.trace.line.color]
        rank = max([line.rank, *(other.rank + 1 for other in beneath)])
        while rank in [other.rank for other in alike]:
            rank += 1
        if rank != line.rank:
            line.rank = rank
            line.trace.line.dash = _DASHES[1 + (rank - 1) % len(_PATTERNS)]
    _nest_markers([line for line in lines if "markers" in line.trace.mode], span)


def _lines_of(figure: go.Figure) -> list[_Line]:
    traces = [
        trace
        for trace in figure.select_traces({"type": "scatter"})
        if "lines" in trace.mode and trace.showlegend is not False and len(trace.x)
    ]
    labels = list(dict.fromkeys(x for trace in traces for x in trace.x if isinstance(x, str)))
    return [
        _Line(
            trace,
            np.array([labels.index(x) if isinstance(x, str) else x for x in trace.x], dtype=float),
            np.array(trace.y, dtype=float),
            _RANK_OF_DASH.get(trace.line.dash, 0),
        )
        for trace in traces
    ]


def _run_along(line: _Line, other: _Line, span: float) -> bool:
    """Whether two lines touch at two neighbouring places, and so all the way between them."""
    x = np.union1d(line.x, other.x)
    touch = np.abs(line.at(x) - other.at(x)) <= _LINES_TOUCH * span
    return bool((touch[1:] & touch[:-1]).any())


def _nest_markers(lines: list[_Line], span: float) -> None:
    above: dict[float, list[tuple[float, float]]] = {}
    for line in reversed(lines):
        known = np.pad(np.isfinite(line.y), 1)
        # A long line keeps a marker only for a value with no neighbour to join.
        marked = known[1:-1] & (len(line.y) <= _MOST_MARKERS or ~(known[:-2] | known[2:]))
        sizes = np.where(marked, float(line.trace.marker.size), 0)
        for index in np.flatnonzero(marked):
            y, others = line.y[index], above.setdefault(line.x[index], [])
            for other_y, other_size in sorted(others, key=lambda other: other[1]):
                if abs(y - other_y) <= _MARKERS_TOUCH * span * other_size / line.trace.marker.size:
                    sizes[index] = max(sizes[index], other_size + _RING)
            others.append((y, sizes[index]))
        if sizes.any():
            # With a size for each point, plotly's defaults are a white edge and less opacity.
            line.trace.marker.update(size=sizes.tolist(), opacity=1, line_width=0)
        else:
            line.trace.mode = "lines"
