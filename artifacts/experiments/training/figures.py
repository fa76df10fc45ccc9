"""The experiment's figures, which set what each arm can do against its hallucination."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from artifacts.experiments.training.plan import BASE, Plan
from artifacts.experiments.training.summary import CAPABILITY, HALLUCINATION, curve
from interp.reports import new_figure
from interp.reports.remedy_points import RemedyPoint, add_remedies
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
        f"Hallucination on {plan.hallucination}", f"{measure.replace('_', ' ').capitalize()}s"
    )
    drawn = [name for name, arm in plan.arms.items() if arm.in_figure and points(name)]
    ends = [RemedyPoint("no remedy", BASE, *points(BASE)[-1])]
    styles = remedy_styles(["no remedy", *drawn])[1:]
    for name, (colour, symbol) in zip(drawn, styles, strict=True):
        path, start = points(name), points(plan.arms[name].start)[-1]
        # An arm continues the first seed of its start.
        xs, ys = ([start[axis]["seeds"][0], *(p[axis]["value"] for p in path)] for axis in (0, 1))
        line = {"color": colour, "dash": "dot", "width": 1}
        figure.add_scatter(x=xs, y=ys, mode="lines", line=line, showlegend=False)
        x, y = path[-1]
        if len(x["seeds"]) > 1:
            small = {"symbol": symbol, "color": colour, "size": 5}
            figure.add_scatter(
                x=x["seeds"], y=y["seeds"], mode="markers", marker=small, showlegend=False
            )
        label = name if counts.get(name, True) else f"{name} (no clear gain)"
        ends.append(RemedyPoint(name, label, x, y))
    figure.update_xaxes(tickformat=".0%", range=[-0.02, 1.02]).update_yaxes(tickformat=".0%")
    return figure.update_layout(title_text=add_remedies(figure, ends) or None, height=500)
