"""Cross-validating probes by tool, so that no probe is scored on a tool that it has seen.

The validation split chooses the penalty and the layer, and is never scored. The tools of the other
splits are divided into folds, and each fold is scored by a probe that was fitted without it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import ndtr
from sklearn.model_selection import GroupKFold
from torch import Tensor

from interp.probing.solvers import PENALTIES, Features, Method
from interp.statistics.classification import Scorer, classification_metrics
from interp.tasks import Item
from interp.tasks.builtin.benchmark import benchmark_pairs, is_reconstruction

FOLDS = 5
POOLED = "pooled"
FEWEST_SCORED = 10
FEWEST_GROUPS = 5
FEWEST_TO_CHOOSE = 2


@dataclass(frozen=True)
class Folds:
    """The split, group and cross-validation fold of every row. A group is usually one tool."""

    splits: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    """The number of each row's fold, which is -1 in the validation split."""

    @classmethod
    def of(cls, items: Sequence[Item]) -> Self:
        splits, groups = np.array([i.split for i in items]), np.array([i.group for i in items])
        # The benchmark's tools come in pairs that distract for each other, so a pair shares a fold.
        partners = benchmark_pairs() if is_reconstruction(items) else {}
        units = np.array([min(i.group, partners.get(i.group, i.group)) for i in items])
        folds, scored = np.full(len(items), -1), np.flatnonzero(splits != "validation")
        if (count := min(FOLDS, len(set(units[scored])))) > 1:
            for fold, (_, held) in enumerate(GroupKFold(count).split(scored, groups=units[scored])):
                folds[scored[held]] = fold
        return cls(splits, groups, folds)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.splits[rows], self.groups[rows], self.folds[rows])

    def features(self, activations: Tensor) -> Features:
        """Standardise [layer, row, d_model] activations by the rows outside the test split."""
        seen = self.splits != "test"
        return Features.of(activations, torch.from_numpy(seen | ~seen.any()))

    def fitting(self, known: np.ndarray) -> Tensor:
        """A [fold, row] mask of the rows among `known` that each fold's probe is fitted on."""
        return torch.from_numpy(known & (self.folds != np.arange(FOLDS)[:, None]))

    def held_out(self, scores: Tensor) -> np.ndarray:
        """Pick from [..., fold, row] scores each row's score by the probe that did not see it."""
        return scores.cpu()[..., self.folds.clip(min=0), np.arange(len(self.folds))].numpy()


@dataclass(frozen=True)
class ProbeDataset:
    """The labels of one target, and the contrasts (subsets of rows) in which it is scored."""

    labels: np.ndarray
    contrasts: Mapping[str, np.ndarray]
    """A mask of rows for each contrast. `POOLED` selects every row that has a label."""
    folds: Folds

    @property
    def known(self) -> np.ndarray:
        return self.contrasts[POOLED]

    def counts(self, rows: np.ndarray) -> tuple[int, int]:
        """The numbers of positive and of negative examples among `rows`."""
        return int((rows & self.labels).sum()), int((rows & ~self.labels).sum())

    def scored(self, contrast: str) -> np.ndarray:
        return self.contrasts[contrast] & (self.folds.folds >= 0)

    def scorer(self, contrast: str) -> Scorer | None:
        """The scorer for a contrast, or None if either class is too rare for a useful score."""
        rows, groups = self.scored(contrast), self.folds.groups
        classes = (rows & self.labels, rows & ~self.labels)
        if any(c.sum() < FEWEST_SCORED or len(set(groups[c])) < FEWEST_GROUPS for c in classes):
            return None
        return Scorer(np.flatnonzero(rows), self.labels[rows], groups[rows].tolist())

    def shortage(self) -> str | None:
        """A description of what is lacking, or None if there are enough examples for a probe."""
        if self.scorer(POOLED) is None:
            yes, no = self.counts(self.scored(POOLED))
            return (
                f"{yes} examples and {no} counter-examples, and a score needs {FEWEST_SCORED} of "
                f"each from {FEWEST_GROUPS} tools outside the validation split"
            )
        for split in ("train", "validation"):
            yes, no = self.counts(self.known & (self.folds.splits == split))
            if min(yes, no) < FEWEST_TO_CHOOSE:
                return (
                    f"{yes} examples and {no} counter-examples in the {split} split, which needs "
                    f"{FEWEST_TO_CHOOSE} of each"
                )
        return None

    def validation_score(self, scores: np.ndarray) -> np.ndarray:
        """The validation score by which a penalty, layer and site are chosen.

        It is the mean of the AUROC and its normal approximation, which breaks ties at 1. It is
        taken within each condition, so a probe gains nothing by merely recognising the condition.
        """
        choosing = self.folds.splits == "validation"
        within = [rows & choosing for name, rows in self.contrasts.items() if name != POOLED]
        usable = [rows for rows in within if min(self.counts(rows)) >= FEWEST_TO_CHOOSE]
        merits, weights = [], []
        for rows in usable or [self.known & choosing]:
            within_scores, labels = scores[..., rows], self.labels[rows]
            yes, no = within_scores[..., labels], within_scores[..., ~labels]
            spread = np.sqrt(yes.var(-1) + no.var(-1)) + 1e-6
            smooth = ndtr((yes.mean(-1) - no.mean(-1)) / spread)
            auroc = classification_metrics(within_scores, labels, np.ones((1, len(labels)), bool))[
                "auroc"
            ]
            merits.append((auroc[..., 0] + smooth) / 2)
            weights.append(min(self.counts(rows)))
        return np.average(merits, axis=0, weights=weights)

    def shuffled(self, seed: int) -> np.ndarray:
        labels = self.labels.copy()
        labels[self.known] = np.random.default_rng(seed).permutation(labels[self.known])
        return labels


@dataclass(frozen=True)
class ValidatedProbes:
    """The cross-validated probes of one dataset, one for each of several layers."""

    scores: np.ndarray
    """Each row's score by the probe that did not see it, with shape [layer, row]."""
    shuffled: np.ndarray
    """The same, from probes fitted on shuffled labels."""
    validation_score: np.ndarray
    """Each layer's validation score, from `ProbeDataset.validation_score`."""
    penalty: np.ndarray
    """The penalty that was chosen for each layer."""


def validate(
    features: Features, dataset: ProbeDataset, method: Method, seed: int = 0
) -> ValidatedProbes:
    """Choose each layer's penalty, then cross-validate with it."""
    folds, labels, grid = dataset.folds, torch.from_numpy(dataset.labels), torch.tensor(PENALTIES)
    train = torch.from_numpy(dataset.known & (folds.splits == "train"))
    fitted = features.fit(method, labels.expand(len(grid), -1), train.expand(len(grid), -1), grid)
    merits = dataset.validation_score(features.scores(fitted).cpu().numpy())
    penalty = grid[merits.argmax(1)]
    both = torch.stack([labels, torch.from_numpy(dataset.shuffled(seed))])
    masks = folds.fitting(dataset.known).repeat(2, 1)
    weights = features.fit(method, both.repeat_interleave(FOLDS, 0), masks, penalty[:, None])
    scores = folds.held_out(features.scores(weights).unflatten(1, (2, FOLDS)))
    return ValidatedProbes(scores[:, 0], scores[:, 1], merits.max(1), penalty.numpy())
