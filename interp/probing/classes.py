"""Naming one of several classes, by the probe that gives an example the highest score."""

from collections.abc import Sequence

import numpy as np

from interp.probing.cross_validation import POOLED
from interp.probing.schema import ClassScores
from interp.probing.scoring import Sweep
from interp.probing.targets import CUSTOM, class_target_name
from interp.statistics import estimate_mean


def classes_among(targets: Sequence[str]) -> list[str]:
    """The classes that these targets set against the rest."""
    prefix = f"{CUSTOM}="
    return [name.removeprefix(prefix) for name in targets if name.startswith(prefix)]


def class_scores(sweep: Sweep) -> ClassScores | None:
    """Score the classes that have a probe, on their own examples. It is None without two."""
    if len(classes := classes_among(list(sweep.validated))) < 2:
        return None
    scores, members = [], []
    for target in map(class_target_name, classes):
        (site, layer), dataset = sweep.best(target), sweep.datasets[target]
        scores.append(sweep.validated[target][site].scores[layer])
        members.append(dataset.labels & dataset.scored(POOLED))
    rows = np.any(members, axis=0)
    true, named = np.argmax(members, axis=0)[rows], np.argmax(scores, axis=0)[rows]
    return {
        "accuracy": estimate_mean(true == named, dataset.folds.groups[rows].tolist()).to_json(),
        "commonest": float(np.bincount(true).max() / len(true)),
        "confusion": {
            name: dict(
                zip(
                    classes,
                    np.bincount(named[true == n], minlength=len(classes)).tolist(),
                    strict=True,
                )
            )
            for n, name in enumerate(classes)
        },
    }
