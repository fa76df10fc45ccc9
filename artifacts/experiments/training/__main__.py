"""Runs a training experiment: python -m artifacts.experiments.training PLAN.yaml [ARM ...]

The same command resumes it. After each arm it writes rates.csv, outcome.json and the figures in
the plan's `out` folder, for the arms that it has done so far.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from artifacts.experiments.training.arms import Experiment
from artifacts.experiments.training.figures import draw_calls, draw_capability
from artifacts.experiments.training.plan import BASE, Plan
from artifacts.experiments.training.summary import outcome_of, rates_of
from interp import InterpError, processes
from interp.errors import check_choices
from interp.reports.saving import save_block
from interp.storage import to_json_text


def run(
    plan: Plan, names: Sequence[str] = (), *, train_only: bool = False, last_only: bool = False
) -> None:
    """Train and score the named arms and those that they start from, or else all of them."""
    processes.join()
    if last_only:
        plan = plan.model_copy(update={"earlier": {}})
    experiment, wanted = Experiment(plan), set(check_choices("arm", names or plan.arms, plan.arms))
    for name in reversed(plan.arms):
        wanted |= {plan.arms[name].start} - {BASE} if name in wanted else set()
    arms = {name: arm for name, arm in plan.arms.items() if name in wanted}
    scored = dict.fromkeys(s for arm in arms.values() for s in plan.sets_of(arm, is_last=True))
    scored |= dict.fromkeys([plan.capability, plan.hallucination])
    # Missing data is found now, and not after hours of training.
    for name in [*scored, *(name for arm in arms.values() for name in arm.items)]:
        experiment.items(name)
    if train_only:
        for name in arms:
            experiment.candidates(name)
        return
    rows = [row for name in scored for row in experiment.score(experiment.base(), name)]
    for name, arm in arms.items():
        for *earlier, last in experiment.candidates(name):
            chosen = [c for c in earlier if plan.scores_earlier(name, c.point)]
            for candidate in (*chosen, last):
                for set_name in plan.sets_of(arm, is_last=candidate is last):
                    rows += experiment.score(candidate, set_name)
        if processes.is_main():
            _write(experiment, rows)


def _write(experiment: Experiment, rows: Sequence[dict[str, Any]]) -> None:
    plan, rates = experiment.plan, rates_of(pd.DataFrame(rows))
    outcome = outcome_of(plan, rates)
    outcome["collapses"] = {
        f"{name}, seed {seed}": collapse
        for name in outcome["counts"]
        for seed in plan.arms[name].seeds
        if (collapse := experiment.train(name, seed).collapse)
    }
    rates.to_csv(plan.out / "rates.csv", index=False)
    (plan.out / "outcome.json").write_text(to_json_text(outcome, indent=1) + "\n")
    figures = {"figure.png": draw_capability} | ({"calls.png": draw_calls} if plan.calls else {})
    for name, draw in figures.items():
        save_block(draw(plan, rates, outcome["counts"]), plan.out / name, overwrite=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("arms", nargs="*", help="The arms to run. The default is all of them.")
    parser.add_argument("--train-only", action="store_true", help="Train, and score nothing.")
    parser.add_argument("--last-only", action="store_true", help="Score no earlier checkpoint.")
    parser.add_argument("--seeds", type=int, help="Run only this many seeds of each arm.")
    given = parser.parse_args()
    try:
        plan = Plan.read(given.plan).with_first_seeds(given.seeds)
        run(plan, given.arms, train_only=given.train_only, last_only=given.last_only)
    except InterpError as error:
        sys.exit(f"error: {error}")
