"""Permutation tests for labels that come in related groups, such as the items of one tool."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy.stats import rankdata


def shuffled_rows(
    groups: Sequence[Hashable], items: Sequence[Hashable], count: int, seed: int
) -> np.ndarray:
    """Draw `count` shuffles, as a [shuffle, row] array of the row whose label each row takes.

    Each group takes the labels of one group, and deals them to its items in a random order. The
    rows of one item, such as its sampled replies, take the labels of one item. Labels that agree
    within a group or an item therefore still agree, so chance is not underestimated. Where the
    sizes differ, labels are left out or used again.
    """
    random = np.random.default_rng(seed)
    item_of = pd.factorize(pd.Series(items))[0]
    group_of = pd.factorize(pd.Series(groups))[0][np.unique(item_of, return_index=True)[1]]
    group_count = group_of.max() + 1
    donors = random.permuted(np.tile(np.arange(group_count), (count, 1)), axis=1)
    dealt = (group_of + random.random((count, len(group_of)))).argsort(1)
    donor_items = np.take_along_axis(dealt, _matching_places(group_of, donors), 1)
    return item_of.argsort(kind="stable")[_matching_places(item_of, donor_items)]


def _matching_places(block_of: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Match each member of a block with one of its donor block, as a place in the sorted order."""
    sizes = np.bincount(block_of)
    starts = sizes.cumsum() - sizes
    ranks = block_of.argsort(kind="stable").argsort() - starts[block_of]
    donor = donors[:, block_of]
    return starts[donor] + ranks % sizes[donor]


def paired_auroc(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The AUROC of `scores` [..., shuffle, row], each against its `labels` [shuffle, row].

    A shuffle that has only one class scores 0.5.
    """
    rows, positive = labels.shape[-1], labels.sum(-1)
    excess = ((rankdata(scores, axis=-1) - (rows + 1) / 2) * labels).sum(-1)
    return 0.5 + excess / np.maximum(positive * (rows - positive), 1)


def permutation_p_value(observed: float, shuffled: np.ndarray) -> float:
    """The share of shuffles that reach `observed`, in which the true labels count as one."""
    return float((1 + (shuffled >= observed - 1e-9).sum()) / (1 + len(shuffled)))
