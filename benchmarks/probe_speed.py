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
    activations: Tensor, dataset: ProbeDataset, tolerance: float
) -> tuple[np.ndarray, float]:
    """Choose the penalty, then cross-validate on the true labels and on shuffled ones."""
    folds, raw = dataset.folds, activations.numpy()
    x = StandardScaler().fit(raw[folds.splits != "test"]).transform(raw) / raw.shape[1] ** 0.5

    def scores(penalty: float, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        peer = LogisticRegression(
            C=1 / penalty, class_weight="balanced", tol=tolerance, max_iter=1000
        )
        return peer.fit(x[rows], labels[rows]).decision_function(x)

    train = dataset.known & (folds.splits == "train")
    merits = dataset.validation_score(
        np.stack([scores(penalty, dataset.labels, train) for penalty in PENALTIES])
    )
    real, _ = (
        np.stack(
            [
                scores(PENALTIES[merits.argmax()], labels, rows)
                for rows in folds.fitting(dataset.known).numpy()
            ]
        )
        for labels in (dataset.labels, dataset.shuffled(0))
    )
    return real[folds.folds.clip(min=0), np.arange(len(x))], PENALTIES[merits.argmax()]


def measure_probes(model: Model) -> dict[str, Any]:
    every = interp.load_items("simpletoolhallu", tools=TOOLS)
    items = [item for item in every if item.should in ("call", "decline")]
    dataset = build_dataset(
        ABSENT, TARGETS[ABSENT], [Example(i, []) for i in items], Folds.of(items)
    )
    captured = model.capture(items, SITES)
    # The first layer's input is constant, so it has no probe.
    cells = [layer.contiguous() for site in captured.values() for layer in site.unbind(1)][1:]
    started = time.perf_counter()
    ours = sweep_layers(cells.__getitem__, len(cells), {"": dataset}, "logistic")[""]
    seconds, rows = time.perf_counter() - started, dataset.scored(POOLED)
    figures = {"items": len(items), "layers_by_sites": len(cells), "seconds": seconds}
    for name, tolerance in PEER_TOLERANCES.items():
        started = time.perf_counter()
        theirs, chosen = zip(
            *(with_scikit_learn(cell, dataset, tolerance) for cell in cells), strict=True
        )
        figures[f"{name}_peer_seconds"] = time.perf_counter() - started
        figures[f"{name}_speed_up"] = figures[f"{name}_peer_seconds"] / seconds
        aurocs = [
            [roc_auc_score(dataset.labels[rows], s[rows]) for s in by_cell]
            for by_cell in (ours.scores, theirs)
        ]
        gaps, alike = np.abs(np.subtract(*aurocs)), np.isclose(ours.penalty, chosen)
        figures[f"{name}_largest_auroc_difference"] = float(gaps.max())
        figures[f"{name}_cells_with_another_penalty"] = int((~alike).sum())
        figures[f"{name}_largest_at_the_same_penalty"] = float(gaps[alike].max())
    return figures
