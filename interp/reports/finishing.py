"""The last step of every figure: its title, and the separation of lines that coincide."""

import textwrap

import plotly.graph_objects as go

from interp.reports.figures import escaped
from interp.reports.overlap import separate_lines

_CHARACTERS_A_LINE, _LINE_HEIGHT, _LEGEND_HEIGHT = 95, 18, 20


def finish(figure: go.Figure, subject: str, model: str, sample: str, note: str = "") -> go.Figure:
    """Give a figure its title, and restyle any line or marker that would hide another.

    Args:
        figure: A figure on which everything has been drawn.
        subject: What was measured, such as "hallucination by condition".
        model: The name of the model.
        sample: The size of the sample, such as "n = 120 items".
        note: A sentence that a reader needs in order to read the figure.
    """
    separate_lines(figure)
    texts = (subject[:1].upper() + subject[1:], f"{model}, {sample}", note)
    lines = [line for text in texts for line in wrapped(text, _CHARACTERS_A_LINE)]
    room = _LINE_HEIGHT * len(lines)
    return figure.update_layout(
        title={
            "text": "<br>".join(map(escaped, lines)),
            "font_size": 14,
            "x": 0,
            "y": 1,
            "yanchor": "top",
            "pad": {"t": 22, "l": 10},
        },
        margin_t=room + 26,
        height=figure.layout.height + room + _LEGEND_HEIGHT * (len(_legend_names(figure)) // 5),
    )


def wrapped(text: str, characters: int) -> list[str]:
    """Break a text into lines, keeping whole any name with hyphens that fits on one."""
    return textwrap.wrap(text, characters, break_on_hyphens=False)


def _legend_names(figure: go.Figure) -> list[str]:
    return [trace.name for trace in figure.data if trace.name and trace.showlegend is not False]


def count_text(count: int, noun: str, groups: int | None = None) -> str:
    """Write the size of a sample, such as "n = 120 items in 20 groups"."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    text = f"n = {count:,} {noun if count == 1 else plural}"
    if groups is None or groups == count:
        return text
    return f"{text} in {groups:,} group{'' if groups == 1 else 's'}"
