"""Confirming the largest estimates by real patching, beside components drawn at random."""

from typing import Any

import numpy as np
import pandas as pd

from interp.circuits.intervals import group_mean, interval_at
from interp.circuits.patching.effects import PairPatcher
from interp.circuits.patching.pairs import Pairs
from interp.circuits.patching.schema import Confirmation
from interp.engine.gradients import Component
from interp.statistics.schema import Interval


def confirm_largest(
    patcher: PairPatcher,
    pairs: Pairs,
    estimates: pd.DataFrame,
    *,
    gap: Interval,
    count: int,
    seed: int,
) -> Confirmation:
    """Patch the `count` largest components of each kind, and as many others, alone and together.

    `gap` is that of the pairs behind the estimates.
    """
    chosen = _choose(estimates, count, np.random.default_rng(seed))
    singles = list(chosen.itertuples())
    joint = _joint_sets(chosen, towards_source(gap))
    sets = [[_component(row)] for row in singles] + list(joint.values())
    gaps, effects = patcher.patch(pairs, sets)
    means = group_mean(effects, pairs.groups)
    together = {key: interval_at(means, at) for at, key in enumerate(joint, len(singles))}
    return {
        "pairs": len(pairs),
        "gap": interval_at(group_mean(gaps, pairs.groups)),
        "components": [
            {
                "kind": row.kind,
                "layer": row.layer,
                "number": row.number,
                "chosen": row.chosen,
                "exact": interval_at(means, at),
            }
            for at, row in enumerate(singles)
        ],
        "together": [
            {
                "kind": kind,
                "count": len(components),
                "top": together[kind, "top"],
                "random": together[kind, "random"],
            }
            for (kind, how), components in joint.items()
            if how == "top"
        ],
    }


def towards_source(gap: Interval) -> int:
    """The sign of an effect that moves the destination's output towards the source's."""
    return -1 if (gap["value"] or 0) < 0 else 1


def _choose(estimates: pd.DataFrame, count: int, random: np.random.Generator) -> pd.DataFrame:
    chosen = []
    for _, table in estimates.groupby("kind"):
        ranked = table.sort_values("estimate", key=abs, ascending=False, kind="stable")
        size = min(count, len(ranked) // 2)
        others = ranked[size:].sample(size, random_state=random)
        chosen += [ranked[:size].assign(chosen="top"), others.assign(chosen="random")]
    return pd.concat(chosen)


def _joint_sets(chosen: pd.DataFrame, sign: int) -> dict[tuple[str, str], list[Component]]:
    """For each kind, the top components whose estimates have the sign, and as many random ones."""
    sets = {}
    for kind, table in chosen.groupby("kind"):
        top = table[(table["chosen"] == "top") & (sign * table["estimate"] > 0)]
        if len(top):
            random = table[table["chosen"] == "random"][: len(top)]
            for how, rows in (("top", top), ("random", random)):
                sets[str(kind), how] = list(map(_component, rows.itertuples()))
    return sets


def _component(row: Any) -> Component:
    if row.kind == "mlp":
        return Component("neuron", row.layer)
    return Component(row.kind, row.layer, row.number)
