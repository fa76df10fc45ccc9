"""AUROC, average precision and balanced accuracy, with jackknife intervals over groups.

scikit-learn's metrics take one vector of scores at a time, which is too slow here. These compute
thousands of vectors and their replicates at once, and are tested against scikit-learn's.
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
    """Compute each metric as a [..., replicate] array, from `scores` [..., row].

    `keep` [replicate, row] marks the rows of each replicate. For accuracy, a score above 0 predicts
    the positive class, and both classes have equal weight.
    """
    order = scores.argsort(-1)
    lower = rankdata(scores, "min", axis=-1).astype(int) - 1
    not_higher = rankdata(scores, "max", axis=-1).astype(int)
    metrics: dict[Metric, list[np.ndarray]] = {"auroc": [], "average_precision": [], "accuracy": []}

    def count(members: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        running = members[order].cumsum(-1)
        padded = np.concatenate([np.zeros_like(running[..., :1]), running], axis=-1)
        return np.take_along_axis(padded, ranks[..., labels], -1)

    with np.errstate(invalid="ignore", divide="ignore"):
        for mask in keep:
            positive, negative = mask & labels, mask & ~labels
            weights = mask[labels] / positive.sum()
            beaten = count(negative, lower)
            hits, false_alarms = positive.sum() - count(positive, lower), negative.sum() - beaten
            with_ties = (beaten + count(negative, not_higher)) / 2
            metrics["auroc"].append(with_ties @ weights / negative.sum())
            metrics["average_precision"].append(hits / np.maximum(hits + false_alarms, 1) @ weights)
            right = (scores > 0) == labels
            metrics["accuracy"].append(
                right @ (positive / positive.sum() + negative / negative.sum()) / 2
            )
    return {name: np.stack(values, axis=-1) for name, values in metrics.items()}


@dataclass(frozen=True)
class Scorer:
    """A labelled subset of rows, on which a call gives the metrics of any scores [..., row].

    `rows` holds the indices of the subset. `labels` and `groups` have one entry for each index.
    """

    rows: np.ndarray
    labels: np.ndarray
    groups: Sequence[Hashable]

    def __call__(self, scores: np.ndarray) -> dict[Metric, IntervalArray]:
        return {name: self._interval(values) for name, values in self._replicates(scores).items()}

    def lead(self, scores: np.ndarray, baseline: np.ndarray) -> IntervalArray:
        """Return the AUROC of `scores` minus that of `baseline`, paired on these rows."""
        ours, theirs = self._replicates(np.stack([scores, baseline]))["auroc"]
        difference = jackknife(ours - theirs)
        # Where both scores are perfect or constant, the jackknife has no width.
        half_width = np.maximum(
            difference.high - difference.value, 1 - share_interval(1.0, self._rarer_groups)[0]
        )
        return IntervalArray(
            difference.value,
            np.maximum(difference.value - half_width, -1),
            np.minimum(difference.value + half_width, 1),
        )

    @cached_property
    def _rarer_groups(self) -> int:
        """The number of groups in the rarer class, which limits what a perfect score proves."""
        groups = np.asarray(self.groups)
        return min(len(set(groups[self.labels])), len(set(groups[~self.labels])))

    @cached_property
    def _keep(self) -> np.ndarray:
        return group_masks(self.groups)

    def _replicates(self, scores: np.ndarray) -> dict[Metric, np.ndarray]:
        return classification_metrics(scores[..., self.rows], self.labels, self._keep)

    def _interval(self, replicates: np.ndarray) -> IntervalArray:
        """Use an effective sample size, as a plain jackknife has no width at a perfect score."""
        value, blocks = replicates[..., 0].clip(0, 1), len(self._keep) - 1
        few_blocks = (stdtrit(blocks - 1, 0.975) / ndtri(0.975)) ** 2
        variance = few_blocks * (blocks - 1) * replicates[..., 1:].var(axis=-1)
        return IntervalArray(
            value, *share_interval(value, effective_size(value, variance, self._rarer_groups))
        )
