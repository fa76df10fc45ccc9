"""The probe sweep against a loop of scikit-learn fits that follows the same protocol."""

import time
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from torch import Tensor

import interp
from interp.engine import Model
from interp.engine.hooks.architecture import SITES
from interp.evaluation.generation.observations import Example
from interp.probing.cross_validation import POOLED, Folds, ProbeDataset
from interp.probing.solvers import PENALTIES
from interp.probing.sweep import sweep_layers
from interp.probing.targets import ABSENT, TARGETS, build_dataset

TOOLS = 48
PEER_TOLERANCES = {"default": 1e-4, "converged": 1e-6}
"""At its default, scikit-learn stops early under the weakest penalty."""


def with_scikit_learn(
    activations: Tensor, problem: ProbeDataset, tolerance: float
) -> tuple[np.ndarray, float]:
    """Choose the penalty, then cross-validate on the true labels and on shuffled ones."""
    folds, raw = problem.folds, activations.numpy()
    x = StandardScaler().fit(raw[folds.splits != "test"]).transform(raw) / raw.shape[1] ** 0.5

    def scores(penalty: float, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        peer = LogisticRegression(
            C=1 / penalty, class_weight="balanced", tol=tolerance, max_iter=1000
        )
        return peer.fit(x[rows], labels[rows]).decision_function(x)

    train = problem.known & (folds.splits == "train")
    merits = problem.merit(np.stack([scores(own, problem.labels, train) for own in PENALTIES]))
    real, _ = (
        np.stack(
            [
                scores(PENALTIES[merits.argmax()], labels, rows)
                for rows in folds.fitting(problem.known).numpy()
            ]
        )
        for labels in (problem.labels, problem.shuffled(0))
    )
    return real[folds.folds.clip(min=0), np.arange(len(x))], PENALTIES[merits.argmax()]


def measure_probes(model: Model) -> dict[str, Any]:
    every = interp.load_items("simpletoolhallu", tools=TOOLS)
    items = [item for item in every if item.should in ("call", "decline")]
    problem = build_dataset(
        ABSENT, TARGETS[ABSENT], [Example(i, []) for i in items], Folds.of(items)
    )
    captured = model.capture(items, SITES)
    # The first is constant, and has no probe.
    cells = [layer.contiguous() for own in captured.values() for layer in own.unbind(1)][1:]
    started = time.perf_counter()
    ours = sweep_layers(cells.__getitem__, len(cells), {"": problem}, "logistic")[""]
    seconds, rows = time.perf_counter() - started, problem.scored(POOLED)
    found = {"items": len(items), "layers_by_sites": len(cells), "seconds": seconds}
    for name, tolerance in PEER_TOLERANCES.items():
        started = time.perf_counter()
        theirs, chosen = zip(
            *(with_scikit_learn(cell, problem, tolerance) for cell in cells), strict=True
        )
        found[f"{name}_peer_seconds"] = time.perf_counter() - started
        found[f"{name}_speed_up"] = found[f"{name}_peer_seconds"] / seconds
        aurocs = [
            [roc_auc_score(problem.labels[rows], s[rows]) for s in own]
            for own in (ours.scores, theirs)
        ]
        gaps, alike = np.abs(np.subtract(*aurocs)), np.isclose(ours.penalty, chosen)
        found[f"{name}_largest_auroc_difference"] = float(gaps.max())
        found[f"{name}_cells_with_another_penalty"] = int((~alike).sum())
        found[f"{name}_largest_at_the_same_penalty"] = float(gaps[alike].max())
    return found
