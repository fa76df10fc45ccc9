"""Stops each arm's first seed at its best checkpoint, and scores that one on every test set.

    python -m artifacts.experiments.training.early_stop PLAN.yaml SET ARM ...

The best checkpoint has the most correct answers on SET, which must hold validation items. It is
chosen among those that still make the calls that they should. The rates go to early-stop.csv.
"""

import argparse
from pathlib import Path
from statistics import fmean

import pandas as pd

from artifacts.experiments.training.arms import Candidate, Experiment
from artifacts.experiments.training.plan import Plan
from artifacts.experiments.training.summary import rates_of

_FEWEST_CALLS = 0.9


def best_checkpoint(experiment: Experiment, name: str, validation: str) -> Candidate:
    """Of equally good checkpoints, the earliest is chosen."""
    series = experiment.candidates(name)[0]
    checks = experiment.train(name, series[0].seed).checks
    calling = {check["step"] for check in checks if check["calls_when_right"] >= _FEWEST_CALLS}

    def accuracy(candidate: Candidate) -> float:
        rows = experiment.score(candidate, validation)
        return fmean(row["score"] for row in rows if row["measure"] == "correct_answer")

    return max((candidate for candidate in series if candidate.point in calling), key=accuracy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plan", type=Path)
    parser.add_argument("validation", metavar="set")
    parser.add_argument("arms", nargs="+")
    given = parser.parse_args()
    plan = Plan.read(given.plan).with_first_seeds(1)
    experiment = Experiment(plan)
    chosen = [best_checkpoint(experiment, name, given.validation) for name in given.arms]
    rows = [
        row
        for candidate in (experiment.base(), *chosen)
        for name in (plan.capability, plan.hallucination, *plan.at_end)
        for row in experiment.score(candidate, name)
    ]
    rates_of(pd.DataFrame(rows)).to_csv(plan.out / "early-stop.csv", index=False)
    print(*(candidate.source for candidate in chosen), sep="\n")


if __name__ == "__main__":
    main()
