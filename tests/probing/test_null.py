"""The shuffled null on made-up activations, where the truth is known."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from interp.probing.cross_validation import POOLED, Folds, ProbeDataset
from interp.probing.null import ShuffleTest
from interp.statistics.permutation import shuffled_rows

TOOLS = np.repeat(np.arange(20), 3)
FOLDS = Folds(np.full(60, "train"), TOOLS, TOOLS % 5)


def shuffle_test(activations, labels, seed=0):
    dataset = ProbeDataset(labels, {POOLED: np.ones(60, bool)}, FOLDS)
    test = ShuffleTest.of(dataset, POOLED, list(map(str, range(60))), seed)
    test.add(FOLDS.features(torch.from_numpy(activations).float()))
    return test


@pytest.mark.parametrize("width", [8, 100])
def test_each_shuffle_keeps_the_best_layer_of_scikit_learns_ridge(width):
    random = np.random.default_rng(0)
    activations = random.normal(size=(2, 60, width))
    test = shuffle_test(activations, random.random(60) < 0.4)
    scaled = (activations - activations.mean(1, keepdims=True)) / activations.std(1, keepdims=True)
    for labels, best in zip(test.labels[:3], test.best, strict=False):
        scores = np.zeros((2, 60))
        for layer, fold in np.ndindex(2, 5):
            x, held = scaled[layer] / width**0.5, FOLDS.folds == fold
            peer = Ridge(fit_intercept=False).fit(x[~held], labels[~held] - labels[~held].mean())
            scores[layer, held] = peer.predict(x[held])
        assert best == pytest.approx(max(roc_auc_score(labels, s) for s in scores), abs=0.005)


def test_luck_is_seldom_significant_with_many_layers_and_one_label_for_each_tool():
    random, nulls = np.random.default_rng(0), []
    for seed in range(40):
        signatures = random.normal(size=(8, 20, 6))[:, TOOLS]
        labels = (random.permutation(20) < 10)[TOOLS]
        noise = 0.1 * random.normal(size=signatures.shape)
        nulls.append(shuffle_test(signatures + noise, labels, seed).to_json())
    p_values = np.array([null["p_value"] for null in nulls])
    assert np.mean([null["observed"] for null in nulls]) > 0.65
    assert np.mean(p_values <= 0.05) <= 0.125
    assert 0.35 < p_values.mean() < 0.65


def test_a_signal_in_one_layer_is_found_where_every_tool_has_the_same_labels():
    activations, labels = np.random.default_rng(0).normal(size=(8, 60, 6)), np.arange(60) % 3 == 0
    assert shuffle_test(activations, labels).to_json()["p_value"] > 0.05
    activations[3, :, 0] += 3 * labels
    assert shuffle_test(activations, labels).to_json()["p_value"] == 1 / 200


def test_constant_activations_are_never_significant():
    null = shuffle_test(np.full((2, 60, 6), 0.3), np.arange(60) % 3 == 0).to_json()
    assert (null["observed"], null["p_value"]) == (0.5, 1)


def test_a_shuffle_keeps_the_rows_of_a_group_and_of_an_item_together_at_any_size():
    items = np.random.default_rng(0).integers(30, size=90)
    groups = np.digitize(items, [1, 3, 7, 15])
    for donors in shuffled_rows(groups.tolist(), items.tolist(), 20, 0):
        assert len(set(zip(groups, groups[donors], strict=True))) == len(set(groups[donors])) == 5
        assert len(set(zip(items, items[donors], strict=True))) == len(set(items))
    even = shuffled_rows(TOOLS.tolist(), list(range(60)), 20, 0)
    assert (np.sort(even) == np.arange(60)).all()
