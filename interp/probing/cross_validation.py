"""Which rows fit, choose and score a probe.

Validation tools choose the penalty and the layer, and are never scored. The other tools are scored
by cross-validation, each by a probe that has not seen it.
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
    splits: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    """-1 for validation rows."""

    @classmethod
    def of(cls, items: Sequence[Item]) -> Self:
        splits, groups = np.array([i.split for i in items]), np.array([i.group for i in items])
        # A tool is also its partner's distractor, so the two leave together.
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
        seen = self.splits != "test"
        return Features.of(activations, torch.from_numpy(seen | ~seen.any()))

    def fitting(self, known: np.ndarray) -> Tensor:
        """[fold, row]: the rows that fit each fold's probe."""
        return torch.from_numpy(known & (self.folds != np.arange(FOLDS)[:, None]))

    def held_out(self, scores: Tensor) -> np.ndarray:
        """From [..., fold, row], each row's score by the probe that did not see it."""
        return scores[..., self.folds.clip(min=0), np.arange(len(self.folds))].numpy()


@dataclass(frozen=True)
class ProbeDataset:
    """Labels for the rows that have one, and the subsets in which a probe is scored."""

    labels: np.ndarray
    contrasts: Mapping[str, np.ndarray]
    """Masks by name. `POOLED` has every row with a label."""
    folds: Folds

    @property
    def known(self) -> np.ndarray:
        return self.contrasts[POOLED]

    def counts(self, rows: np.ndarray) -> tuple[int, int]:
        return int((rows & self.labels).sum()), int((rows & ~self.labels).sum())

    def scored(self, contrast: str) -> np.ndarray:
        return self.contrasts[contrast] & (self.folds.folds >= 0)

    def scorer(self, contrast: str) -> Scorer | None:
        """None if either class is too rare for a score to mean anything."""
        rows, groups = self.scored(contrast), self.folds.groups
        classes = (rows & self.labels, rows & ~self.labels)
        if any(c.sum() < FEWEST_SCORED or len(set(groups[c])) < FEWEST_GROUPS for c in classes):
            return None
        return Scorer(np.flatnonzero(rows), self.labels[rows], groups[rows].tolist())

    def shortage(self) -> str | None:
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

    def merit(self, scores: np.ndarray) -> np.ndarray:
        """On validation tools, and within conditions, so that reading the condition earns nothing.

        It is the mean of the AUROC and its normal approximation, which breaks ties at 1.
        """
        choosing = self.folds.splits == "validation"
        within = [rows & choosing for name, rows in self.contrasts.items() if name != POOLED]
        usable = [rows for rows in within if min(self.counts(rows)) >= FEWEST_TO_CHOOSE]
        merits, weights = [], []
        for rows in usable or [self.known & choosing]:
            own, labels = scores[..., rows], self.labels[rows]
            yes, no = own[..., labels], own[..., ~labels]
            spread = np.sqrt(yes.var(-1) + no.var(-1)) + 1e-6
            smooth = ndtr((yes.mean(-1) - no.mean(-1)) / spread)
            auroc = classification_metrics(own, labels, np.ones((1, len(labels)), bool))["auroc"]
            merits.append((auroc[..., 0] + smooth) / 2)
            weights.append(min(self.counts(rows)))
        return np.average(merits, axis=0, weights=weights)

    def shuffled(self, seed: int) -> np.ndarray:
        labels = self.labels.copy()
        labels[self.known] = np.random.default_rng(seed).permutation(labels[self.known])
        return labels


@dataclass(frozen=True)
class Validated:
    """One problem's probes on a batch of layers."""

    scores: np.ndarray
    """[layer, row], each from the fold that did not see the row."""
    shuffled: np.ndarray
    """The same, from probes fitted on shuffled labels."""
    merit: np.ndarray
    penalty: np.ndarray


def validate(features: Features, problem: ProbeDataset, method: Method, seed: int = 0) -> Validated:
    """Choose each layer's penalty, then cross-validate with it."""
    folds, labels, grid = problem.folds, torch.from_numpy(problem.labels), torch.tensor(PENALTIES)
    train = torch.from_numpy(problem.known & (folds.splits == "train"))
    trials = features.fit(method, labels.expand(len(grid), -1), train.expand(len(grid), -1), grid)
    merits = problem.merit(features.scores(trials).numpy())
    penalty = grid[merits.argmax(1)]
    both = torch.stack([labels, torch.from_numpy(problem.shuffled(seed))])
    masks = folds.fitting(problem.known).repeat(2, 1)
    weights = features.fit(method, both.repeat_interleave(FOLDS, 0), masks, penalty[:, None])
    scores = folds.held_out(features.scores(weights).unflatten(1, (2, FOLDS)))
    return Validated(scores[:, 0], scores[:, 1], merits.max(1), penalty.numpy())
