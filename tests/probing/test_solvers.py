import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

from interp.probing.solvers import PENALTIES, Features
from interp.statistics.classification import Scorer, classification_metrics


def like_activations(rows, width):
    """A steep spectrum, an outlier dimension, a constant one, and unbalanced classes."""
    random = np.random.default_rng(0)
    labels = random.random(rows) < 0.3
    latent = random.normal(size=(rows, width)) / np.arange(1, width + 1) ** 0.7
    latent[:, 3] += 0.6 * labels
    x = latent @ random.normal(size=(width, width))
    x[:, 0], x[:, 1] = 500 + 100 * x[:, 0], 7
    return x, labels


@pytest.mark.parametrize(("rows", "width"), [(120, 200), (300, 40)])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("method", ["logistic", "ridge"])
def test_held_out_scores_are_scikit_learns(rows, width, penalty, method):
    x, labels = like_activations(rows, width)
    train = np.arange(rows) % 4 > 0
    scaled = StandardScaler().fit(x[train]).transform(x) / width**0.5
    if method == "logistic":
        peer = LogisticRegression(C=1 / penalty, class_weight="balanced", tol=1e-8, max_iter=5000)
        expected = peer.fit(scaled[train], labels[train]).decision_function(scaled)
    else:
        weights = np.where(labels, 0.5 / labels[train].mean(), 0.5 / (1 - labels[train].mean()))
        peer = Ridge(alpha=4 * penalty).fit(scaled[train], 4 * labels[train] - 2, weights[train])
        expected = peer.predict(scaled)
    features = Features.of(torch.tensor(x)[None].float(), torch.tensor(train))
    problem = torch.tensor(labels)[None], torch.tensor(train)[None], torch.tensor(penalty)
    actual = features.scores(features.fit(method, *problem))[0, 0].numpy()
    assert np.abs(actual - expected)[~train].mean() < 0.05 * expected.std()


@pytest.mark.parametrize("method", ["logistic", "mean_difference", "ridge"])
def test_raw_weights_give_the_same_scores_as_the_dual(method):
    x, labels = (torch.tensor(part) for part in like_activations(60, 100))
    x, train = x[None].float(), torch.arange(60) < 45
    problem = labels[None], train[None], torch.tensor(0.3)
    dual, primal = Features.of(x, train), Features.of(x, train, dual=False)
    weight, bias = primal.unscaled(primal.fit(method, *problem))
    expected = dual.scores(dual.fit(method, *problem))[0, 0]
    torch.testing.assert_close(x[0] @ weight[0, 0] + bias[0, 0], expected, atol=0.05, rtol=0.05)


def test_metrics_are_scikit_learns_with_ties_and_left_out_rows():
    random = np.random.default_rng(0)
    labels, keep = random.random(80) < 0.4, random.random((3, 80)) < 0.8
    scores = (random.normal(size=(2, 80)) + labels).round()
    metrics = classification_metrics(scores, labels, keep)
    for cell, replicate in np.ndindex(2, 3):
        truth, kept_scores = labels[keep[replicate]], scores[cell, keep[replicate]]
        expected = {
            "auroc": roc_auc_score(truth, kept_scores),
            "average_precision": average_precision_score(truth, kept_scores),
            "accuracy": balanced_accuracy_score(truth, kept_scores > 0),
        }
        assert {k: v[cell, replicate] for k, v in metrics.items()} == pytest.approx(expected)


@pytest.mark.parametrize(("separation", "truth"), [(0, 0.5), (2, 0.8413), (6, 0.9987)])
def test_auroc_intervals_cover_when_the_items_of_a_tool_are_alike(separation, truth):
    random, groups = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    labels = groups % 2 == 0
    scores = random.normal(size=(400, 30))[:, groups] + random.normal(size=(400, 120))
    auroc = Scorer(np.arange(120), labels, groups.tolist())(scores + separation * labels)["auroc"]
    assert np.mean((auroc.low <= truth) & (truth <= auroc.high)) > 0.93
    assert np.median(auroc.high - auroc.low) < 0.5
