"""The experiment's figures, which set what each arm can do against its hallucination."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from artifacts.experiments.training.plan import BASE, Plan
from artifacts.experiments.training.summary import CAPABILITY, HALLUCINATION, curve
from interp.reports import add_line, new_figure
from interp.reports.remedy_styles import remedy_styles

_Rate = dict[str, Any]


def draw_capability(plan: Plan, rates: pd.DataFrame, counts: dict[str, bool]) -> go.Figure:
    return _draw(plan, rates, counts, plan.capability, CAPABILITY)


def draw_calls(plan: Plan, rates: pd.DataFrame, counts: dict[str, bool]) -> go.Figure:
    """An arm can keep its tasks and still refuse other tools, which only this figure shows."""
    assert plan.calls
    return _draw(plan, rates, counts, plan.calls, "correct_call")


def _draw(
    plan: Plan, rates: pd.DataFrame, counts: dict[str, bool], set_name: str, measure: str
) -> go.Figure:
    """Each line runs from an arm's start through its points. Small markers are its seeds."""

    def points(name: str) -> list[tuple[_Rate, _Rate]]:
        across = {x["point"]: x for x in curve(rates, name, plan.hallucination, HALLUCINATION)}
        return [(across[y["point"]], y) for y in curve(rates, name, set_name, measure)]

    figure = new_figure(
        f"Hallucination on {plan.hallucination}, in percent",
        f"{measure.replace('_', ' ').capitalize()}s, in percent",
    )
    drawn = [name for name, arm in plan.arms.items() if arm.in_figure and points(name)]
    styles = remedy_styles(["no remedy", *drawn])
    for name, (colour, symbol) in zip([BASE, *drawn], styles, strict=True):
        label = name if counts.get(name, True) else f"{name} (no clear gain)"
        path = points(name)
        if name != BASE:
            start = points(plan.arms[name].start)[-1]
            # An arm continues the first seed of its start.
            xs, ys = (
                [100 * start[axis]["seeds"][0], *(100 * point[axis]["value"] for point in path)]
                for axis in (0, 1)
            )
            add_line(figure, label, xs, ys, colour=colour, dash="dot")
            figure.data[-1].update(showlegend=False, mode="lines", line_width=1)
        x, y = path[-1]
        marker = {"symbol": symbol, "color": colour}
        if len(x["seeds"]) > 1:
            xs, ys = ([100 * value for value in rate["seeds"]] for rate in (x, y))
            small = marker | {"size": 6}
            figure.add_scatter(x=xs, y=ys, mode="markers", marker=small, showlegend=False)
        figure.add_scatter(
            name=label,
            x=[100 * x["value"]],
            y=[100 * y["value"]],
            error_x=_whiskers(x),
            error_y=_whiskers(y),
            mode="markers",
            marker=marker | {"size": 12},
        )
    return figure.update_layout(height=500)


def _whiskers(rate: _Rate) -> dict[str, Any]:
    above, below = rate["high"] - rate["value"], rate["value"] - rate["low"]
    return {"array": [100 * above], "arrayminus": [100 * below], "thickness": 1, "width": 0}
