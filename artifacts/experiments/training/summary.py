"""The experiment's rates, whether each arm counts, and whether the goal is met."""

from typing import Any

import pandas as pd

from artifacts.experiments.training.plan import BASE, Goal, Plan
from interp.statistics import compare_paired, estimate_mean

CAPABILITY, HALLUCINATION = "correct_answer", "hallucination"
_MOST_CALLS = 8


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
            last = curve(rates, name, arm.capability or plan.capability, CAPABILITY)[-1]
            counts[name] = bool(last["change_low"] > 0)
    outcome: dict[str, Any] = {"counts": counts}
    if (goal := plan.goal) and {goal.arm, goal.against} <= counts.keys():
        outcome["goal"] = _test_goal(plan, goal, rates, counts)
    return outcome


def _test_goal(
    plan: Plan, goal: Goal, rates: pd.DataFrame, counts: dict[str, bool]
) -> dict[str, Any]:
    gain, rival_gain = (
        curve(rates, name, plan.capability, CAPABILITY)[-1]["change"]
        for name in (goal.arm, goal.against)
    )
    hallucination = {
        name: {arm: curve(rates, arm, name, HALLUCINATION)[-1]["value"] for arm in (BASE, goal.arm)}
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


def curve(rates: pd.DataFrame, arm: str, name: str, measure: str) -> list[dict[str, Any]]:
    chosen = rates[(rates["arm"] == arm) & (rates["set"] == name) & (rates["measure"] == measure)]
    return chosen.sort_values("point").to_dict("records")
