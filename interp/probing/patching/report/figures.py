"""The figures of an activation patching report."""

import pandas as pd
import plotly.graph_objects as go

from interp.probing.intervals import as_number
from interp.probing.patching.pairs import NO_TOOLS
from interp.probing.patching.swaps import HEADS, STREAM
from interp.probing.schema import PatchEffects
from interp.reports import add_line, colour_of, new_figure
from interp.reports.figures import GREY, add_curve, heatmap
from interp.reports.finishing import count_text, finish


def by_layer(model: str, name: str, effects: PatchEffects) -> go.Figure:
    figure = new_figure("Layer", "Change in log-odds")
    add_curve(figure, "whole stream", effects["stream"], colour=colour_of(0))
    # Without tools, each pair of countries differs in a direction of its own.
    if name != NO_TOOLS:
        add_curve(figure, "one direction", effects["direction"], colour=colour_of(1))
        sign = -1 if as_number(effects["gap"]["value"]) < 0 else 1
        floor = [sign * as_number(size) for size in effects["random"]]
        label = "largest random direction"
        add_line(figure, label, range(len(floor)), floor, colour=GREY, dash="dot")
    subject = f"patching the residual stream: {_target(name)}"
    return finish(figure, subject, model, count_text(effects["confirmed"], "test prompt"))


def attributions(model: str, name: str, effects: PatchEffects) -> go.Figure | None:
    """A heatmap of heads and block outputs by layer, or None if the model exposes neither."""
    cells = [cell for cell in effects["attribution"] if cell["site"] != STREAM]
    rows = [
        (f"head {head}" if cell["site"] == HEADS else cell["site"], cell["layer"], as_number(value))
        for cell in sorted(cells, key=lambda cell: cell["site"] == HEADS)
        for head, value in enumerate(cell["value"])
    ]
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=["part", "layer", "effect"])
    reach = float(table["effect"].abs().max()) or 1.0
    wide = table.pivot_table("effect", "part", "layer", sort=False).sort_index(axis=1)
    figure = heatmap(wide, "Layer", "Effect", limits=(-reach, reach))
    subject = f"first-order effect of each part: {_target(name)}"
    return finish(figure, subject, model, count_text(effects["screened"], "screening prompt"))


def _target(name: str) -> str:
    answer = "a country's capital" if name == NO_TOOLS else "a call against a decline"
    return f'the log-odds of {answer}, in the experiment "{name}"'
