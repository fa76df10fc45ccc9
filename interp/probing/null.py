"""The null of a probe: how well the best layer scores when the labels are shuffled.

Among a hundred layers and sites, one scores well by luck. So every shuffle is fitted at all of
them, and its best AUROC is kept. The true labels are treated in the same way, and the p-value is
the share of shuffles that do as well. These probes are ridge regressions with a fixed penalty,
because one factorisation then serves all the shuffles.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from interp.probing.cross_validation import ProbeDataset
from interp.probing.schema import NullScores
from interp.probing.solvers import Features
from interp.statistics.permutation import paired_auroc, permutation_p_value, shuffled_rows

SHUFFLES = 199
"""With the true labels these make 200, so the smallest p-value is 0.005."""
_PENALTY = 1.0


@dataclass
class ShuffleTest:
    """The test of one contrast, which takes in the layers a few at a time."""

    rows: np.ndarray
    """The indices of the contrast's rows."""
    folds: np.ndarray
    labels: np.ndarray
    """The true labels followed by each shuffle, with shape [shuffle, row]."""
    best: np.ndarray
    """The highest AUROC so far for each row of `labels`."""

    @classmethod
    def of(cls, dataset: ProbeDataset, contrast: str, item_ids: Sequence[str], seed: int) -> Self:
        rows = np.flatnonzero(dataset.contrasts[contrast])
        groups, items = (
            dataset.folds.groups[rows].tolist(),
            [item_ids[row] for row in rows.tolist()],
        )
        labels = dataset.labels[rows]
        labels = np.vstack([labels, labels[shuffled_rows(groups, items, SHUFFLES, seed)]])
        return cls(rows, dataset.folds.folds[rows], labels, np.zeros(len(labels)))

    def add(self, features: Features) -> None:
        """Cross-validate every shuffle on these layers."""
        matrix = features.matrix[:, torch.from_numpy(self.rows), :-1]
        matrix = matrix - matrix.mean(1, keepdim=True)
        labels = torch.from_numpy(self.labels).to(matrix)
        scores, scored = [], []
        for fold in np.unique(self.folds[self.folds >= 0]):
            is_held = self.folds == fold
            held, seen = (torch.from_numpy(np.flatnonzero(side)) for side in (is_held, ~is_held))
            centred = labels[:, seen] - labels[:, seen].mean(1, keepdim=True)
            scores.append(centred @ _ridge_map(matrix[:, seen], matrix[:, held]))
            scored.append(held.numpy())
        held_out = torch.cat(scores, dim=-1).cpu().numpy()
        aurocs = paired_auroc(held_out, self.labels[:, np.concatenate(scored)])
        self.best = np.maximum(self.best, aurocs.max(0))

    def to_json(self) -> NullScores:
        observed, shuffled = float(self.best[0]), self.best[1:]
        return {
            "shuffles": len(shuffled),
            "observed": round(observed, 4),
            "median": round(float(np.median(shuffled)), 4),
            "high": round(float(np.quantile(shuffled, 0.95)), 4),
            "p_value": permutation_p_value(observed, shuffled),
        }


def _ridge_map(seen: Tensor, held: Tensor) -> Tensor:
    """The [layer, seen row, held row] matrix that turns labels into held-out predictions."""
    is_dual = seen.shape[1] < seen.shape[2]
    gram = seen @ seen.mT if is_dual else seen.mT @ seen
    gram.diagonal(dim1=1, dim2=2).add_(_PENALTY)
    factor = torch.linalg.cholesky(gram)
    if is_dual:
        return torch.cholesky_solve(seen @ held.mT, factor)
    return seen @ torch.cholesky_solve(held.mT, factor)
