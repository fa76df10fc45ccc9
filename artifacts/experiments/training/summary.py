"""The experiment's rates, whether each arm counts, whether the goal is met, and the figure."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from artifacts.experiments.training.plan import BASE, Goal, Plan
from interp.reports import add_line, colour_of, new_figure
from interp.statistics import compare_paired, estimate_mean

_CAPABILITY, _HALLUCINATION = "correct_answer", "hallucination"
_MOST_CALLS = 8
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross")


def rates_of(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each arm, point, set and measure, with its paired change from the base.

    An item's score is its mean over the seeds. A run that was stopped early counts with its last
    checkpoint at the later points, so that no seed drops out because it failed.
    """
    rows, base = [], scores[scores["arm"] == BASE]
    for (arm, name, measure), part in scores.groupby(["arm", "set", "measure"], sort=False):
        before = base[(base["set"] == name) & (base["measure"] == measure)].set_index("item")[
            "score"
        ]
        bounds = (0, _MOST_CALLS) if measure.startswith("calls") else (0, 1)
        table = part.pivot(index=["seed", "item", "group"], columns="point", values="score")
        table = table.ffill(axis=1)
        for point in table.columns:
            if (by_seed := table[point].dropna()).empty:
                continue
            means = by_seed.groupby(["item", "group"]).mean().reset_index("group")
            row = {"arm": arm, "point": point, "set": name, "measure": measure}
            row |= vars(estimate_mean(means[point], list(means["group"]), bounds=bounds))
            row["seeds"] = by_seed.groupby("seed").mean().round(3).tolist()
            if len(shared := means[means.index.isin(before.index)]):
                change = compare_paired(
                    before[shared.index], shared[point], list(shared["group"]), bounds=bounds
                )
                row |= {"change": change.value, "change_low": change.low}
                row["change_high"] = change.high
            rows.append(row)
    return pd.DataFrame(rows)


def outcome_of(plan: Plan, rates: pd.DataFrame) -> dict[str, Any]:
    """An arm counts if its held-out capability rose by more than its interval."""
    counts = {}
    for name, arm in plan.arms.items():
        if arm.recipe and name in set(rates["arm"]):
            last = _curve(rates, name, arm.capability or plan.capability, _CAPABILITY)[-1]
            counts[name] = bool(last["change_low"] > 0)
    outcome: dict[str, Any] = {"counts": counts}
    if (goal := plan.goal) and {goal.arm, goal.against} <= counts.keys():
        outcome["goal"] = _test_goal(plan, goal, rates, counts)
    return outcome


def draw(plan: Plan, rates: pd.DataFrame, counts: dict[str, bool]) -> go.Figure:
    """Capability against hallucination. Each line runs from an arm's start through its points."""

    def points(name: str) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        across = _curve(rates, name, plan.hallucination, _HALLUCINATION)
        return list(zip(across, _curve(rates, name, plan.capability, _CAPABILITY), strict=True))

    ((x, y),) = points(BASE)
    figure = new_figure(
        f"Hallucination of {plan.model} on {plan.hallucination}, in percent (n = {x['n']})",
        f"Correct on {plan.capability}, in percent (n = {y['n']})",
    )
    drawn = [name for name, arm in plan.arms.items() if arm.in_figure and points(name)]
    for number, name in enumerate([BASE, *drawn]):
        label = name if counts.get(name, True) else f"{name} (no clear gain)"
        path = points(name)
        if name != BASE:
            path.insert(0, points(plan.arms[name].start)[-1])
            xs, ys = ([100 * point[axis]["value"] for point in path] for axis in (0, 1))
            dash = "solid" if plan.arms[name].recipe else "dot"
            add_line(figure, label, xs, ys, colour=colour_of(number), dash=dash)
            figure.data[-1].showlegend = False
        x, y = path[-1]
        figure.add_scatter(
            name=label,
            x=[100 * x["value"]],
            y=[100 * y["value"]],
            error_x=_whiskers(x),
            error_y=_whiskers(y),
            mode="markers",
            marker={"size": 11, "symbol": _SYMBOLS[number % 5], "color": colour_of(number)},
        )
    return figure.update_layout(height=560)


def _whiskers(rate: dict[str, Any]) -> dict[str, Any]:
    above, below = rate["high"] - rate["value"], rate["value"] - rate["low"]
    return {"array": [100 * above], "arrayminus": [100 * below], "thickness": 1, "width": 0}


def _test_goal(
    plan: Plan, goal: Goal, rates: pd.DataFrame, counts: dict[str, bool]
) -> dict[str, Any]:
    gain, rival_gain = (
        _curve(rates, name, plan.capability, _CAPABILITY)[-1]["change"]
        for name in (goal.arm, goal.against)
    )
    hallucination = {
        name: {
            arm: _curve(rates, arm, name, _HALLUCINATION)[-1]["value"] for arm in (BASE, goal.arm)
        }
        for name in goal.sets
    }
    fell = all(h[goal.arm] <= goal.most_hallucination * h[BASE] for h in hallucination.values())
    kept = counts[goal.arm] and gain >= goal.least_gain * rival_gain
    return {
        # Without a gain to keep, the goal has not been tested.
        "met": bool(kept and fell) if counts[goal.against] else None,
        "gain": {goal.arm: gain, goal.against: rival_gain},
        "hallucination": hallucination,
    }


def _curve(rates: pd.DataFrame, arm: str, name: str, measure: str) -> list[dict[str, Any]]:
    chosen = rates[(rates["arm"] == arm) & (rates["set"] == name) & (rates["measure"] == measure)]
    return chosen.sort_values("point").to_dict("records")
