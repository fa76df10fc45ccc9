"""How well scores tell two classes apart, with intervals that keep groups whole.

scikit-learn's metrics are the reference. These give the same values for thousands of score vectors
and jackknife replicates at once.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata

from interp.statistics.intervals import effective_size, share_interval
from interp.statistics.jackknife import IntervalArray, group_masks, jackknife

Metric = Literal["auroc", "average_precision", "accuracy"]


def classification_metrics(
    scores: np.ndarray, labels: np.ndarray, keep: np.ndarray
) -> dict[Metric, np.ndarray]:
    """[..., replicate], from scores [..., row] and the rows that each replicate keeps.

    Accuracy is that of the threshold 0, with both classes weighted equally.
    """
    order = scores.argsort(-1)
    lower = rankdata(scores, "min", axis=-1).astype(int) - 1
    not_higher = rankdata(scores, "max", axis=-1).astype(int)
    found: dict[Metric, list[np.ndarray]] = {"auroc": [], "average_precision": [], "accuracy": []}

    def count(members: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        running = members[order].cumsum(-1)
        padded = np.concatenate([np.zeros_like(running[..., :1]), running], axis=-1)
        return np.take_along_axis(padded, ranks[..., labels], -1)

    with np.errstate(invalid="ignore", divide="ignore"):
        for kept in keep:
            positive, negative = kept & labels, kept & ~labels
            weights = kept[labels] / positive.sum()
            beaten = count(negative, lower)
            hits, alarms = positive.sum() - count(positive, lower), negative.sum() - beaten
            with_ties = (beaten + count(negative, not_higher)) / 2
            found["auroc"].append(with_ties @ weights / negative.sum())
            found["average_precision"].append(hits / np.maximum(hits + alarms, 1) @ weights)
            right = (scores > 0) == labels
            found["accuracy"].append(
                right @ (positive / positive.sum() + negative / negative.sum()) / 2
            )
    return {name: np.stack(values, axis=-1) for name, values in found.items()}


@dataclass(frozen=True)
class Scorer:
    """Scores the `rows` of longer score vectors against their labels."""

    rows: np.ndarray
    labels: np.ndarray
    groups: Sequence[Hashable]

    def __call__(self, scores: np.ndarray) -> dict[Metric, IntervalArray]:
        return {name: self._band(values) for name, values in self._replicates(scores).items()}

    def lead(self, scores: np.ndarray, rival: np.ndarray) -> IntervalArray:
        """The paired difference in AUROC."""
        ours, theirs = self._replicates(np.stack([scores, rival]))["auroc"]
        band = jackknife(ours - theirs)
        # Where both scores are perfect or constant, the jackknife has no width.
        reach = np.maximum(band.high - band.value, 1 - share_interval(1.0, self._groups)[0])
        return IntervalArray(
            band.value, np.maximum(band.value - reach, -1), np.minimum(band.value + reach, 1)
        )

    @cached_property
    def _groups(self) -> int:
        """Those of the rarer class, which decide how much a perfect score proves."""
        groups = np.asarray(self.groups)
        return min(len(set(groups[self.labels])), len(set(groups[~self.labels])))

    @cached_property
    def _keep(self) -> np.ndarray:
        return group_masks(self.groups)

    def _replicates(self, scores: np.ndarray) -> dict[Metric, np.ndarray]:
        return classification_metrics(scores[..., self.rows], self.labels, self._keep)

    def _band(self, replicates: np.ndarray) -> IntervalArray:
        """On an effective sample size, as the jackknife alone has no width at a perfect score."""
        value, blocks = replicates[..., 0].clip(0, 1), len(self._keep) - 1
        few_blocks = (stdtrit(blocks - 1, 0.975) / ndtri(0.975)) ** 2
        variance = few_blocks * (blocks - 1) * replicates[..., 1:].var(axis=-1)
        return IntervalArray(
            value, *share_interval(value, effective_size(value, variance, self._groups))
        )
