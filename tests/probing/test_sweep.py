"""The sweep on made-up activations, where the truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from interp import load_items
from interp.evaluation.generation.observations import Example
from interp.probing.calibration import fit_calibrated
from interp.probing.controls import control_features, control_scores
from interp.probing.cross_validation import POOLED, Folds
from interp.probing.directions import mean_difference
from interp.probing.sweep import sweep_layers
from interp.probing.targets import ABSENT, TARGETS, build_dataset, custom_target
from interp.probing.transfer import Domain, by_condition, transfer_matrix

ITEMS = load_items("simpletoolhallu", tools=120)
EXAMPLES = [Example(item, []) for item in ITEMS]
FOLDS = Folds.of(ITEMS)
CONDITIONS = np.array([item.condition for item in ITEMS])
ABSENCE = build_dataset(ABSENT, TARGETS[ABSENT], EXAMPLES, FOLDS)
WIDTH = 24


def noise(layers=1):
    return torch.randn(layers, len(ITEMS), WIDTH, generator=torch.Generator().manual_seed(0))


def labelled(labels):
    target = custom_target(
        {item.id: bool(label) for item, label in zip(ITEMS, labels, strict=True)}
    )
    return build_dataset("labels", target, EXAMPLES, FOLDS)


def sweep(activations, dataset, method="logistic"):
    return sweep_layers(activations.__getitem__, len(activations), {"": dataset}, method)[""]


def auroc(dataset, scores, contrast=POOLED):
    return dataset.scorer(contrast)(scores)["auroc"]


@pytest.mark.parametrize("method", ["logistic", "mean_difference", "ridge"])
def test_a_planted_direction_is_found_in_its_layer(method):
    activations, direction = noise(3), torch.eye(WIDTH)[5]
    activations[1] += 4 * torch.from_numpy(ABSENCE.labels)[:, None] * direction
    probes = sweep(activations, ABSENCE, method)
    assert probes.validation_score.argmax() == 1
    assert auroc(ABSENCE, probes.scores[1]).low > 0.95
    assert auroc(ABSENCE, probes.shuffled[1]).value < 0.7
    weight, bias = fit_calibrated(activations[1], ABSENCE, method, float(probes.penalty[1]))
    assert weight @ direction > 0.7 * weight.norm()
    test = ABSENCE.known & (FOLDS.splits == "test")
    probabilities = (activations[1] @ weight + bias).sigmoid()[test]
    assert float(probabilities.mean()) == pytest.approx(ABSENCE.labels[test].mean(), abs=0.05)


def test_noise_scores_chance_even_where_each_tool_has_a_signature_and_one_label():
    _, tools = np.unique(FOLDS.groups, return_inverse=True)
    dataset = labelled((np.random.default_rng(0).random(len(ITEMS)) < 0.5)[tools])
    signatures = torch.randn(8, len(ITEMS), 200, generator=torch.Generator().manual_seed(0))
    aurocs = auroc(dataset, sweep(signatures[:, tools], dataset).scores)
    assert abs(aurocs.value.mean() - 0.5) < 0.06
    assert np.mean((aurocs.low < 0.5) & (aurocs.high > 0.5)) > 0.8


def test_a_label_that_leaks_only_through_the_condition_is_exposed():
    likely = np.isin(CONDITIONS, ["no_tool", "control"])
    dataset = labelled(np.random.default_rng(0).random(len(ITEMS)) < np.where(likely, 0.8, 0.2))
    activations = noise()
    activations[0, :, 0] += 6 * torch.from_numpy(likely)
    scores = sweep(activations, dataset).scores[0]
    assert auroc(dataset, scores).low > 0.7
    for condition in ("control", "distractor", "no_tool"):
        assert auroc(dataset, scores, condition).low < 0.5
    controls = control_features(EXAMPLES, [10] * len(ITEMS))
    control = control_scores(controls["condition"], dataset, POOLED)
    assert dataset.scorer(POOLED).lead(scores, control).low < 0
    assert abs(mean_difference(activations[0], dataset.labels, CONDITIONS)[0]) < 0.3
    similarity = control_scores(controls["embedding"], ABSENCE, "distractor")
    assert auroc(ABSENCE, similarity, "distractor").value > 0.9


def test_a_condition_is_set_against_the_controls_of_its_own_phrasing():
    for condition, control in (("no_tool", "control_named"), ("near_miss", "control_unnamed")):
        kinds = {
            ITEMS[row].id.split("/")[1] for row in np.flatnonzero(ABSENCE.contrasts[condition])
        }
        assert kinds == {condition, control}


def test_a_tool_never_appears_in_two_folds_even_as_a_distractor():
    fold_of = dict(zip(FOLDS.groups, FOLDS.folds, strict=True))
    offered = [item for item in ITEMS if item.condition == "distractor"]
    assert all(fold_of[item.tools[0].name] == fold_of[item.group] for item in offered)
    assert set(FOLDS.folds[FOLDS.splits == "validation"]) == {-1}


def test_a_rare_class_gets_no_score():
    dataset = labelled(np.arange(len(ITEMS)) % 100 == 0)
    assert dataset.scorer(POOLED) is None
    assert "a score needs 10 of each" in dataset.shortage()


def test_transfer_follows_shared_directions():
    activations = noise()[0]
    for condition, axis in (("no_tool", 0), ("distractor", 1), ("near_miss", 1)):
        activations[np.equal(CONDITIONS, condition), axis] += 4
    whole = Domain(activations, ABSENCE)
    matrix = transfer_matrix(by_condition(whole), "logistic", 0.3)
    assert matrix["distractor"]["near_miss"]["value"] > 0.95
    assert matrix["distractor"]["no_tool"]["value"] < 0.7 < matrix["no_tool"]["no_tool"]["low"]
    flipped = transfer_matrix(
        {"a": whole, "b": replace(whole, activations=-activations)}, "ridge", 0.3
    )
    assert flipped["a"]["b"]["value"] < 0.1


@pytest.mark.parametrize("method", ["logistic", "mean_difference", "ridge"])
@pytest.mark.parametrize("rounding", [0, 1e-7])
def test_constant_activations_score_exactly_chance(method, rounding):
    constant = noise()[0, 0] * torch.logspace(-6, 2, WIDTH)
    probes = sweep(constant + rounding * noise(), ABSENCE, method)
    assert not probes.scores.any()
    assert auroc(ABSENCE, probes.scores[0]).value == pytest.approx(0.5)
    weight, _ = fit_calibrated(constant.expand(len(ITEMS), -1), ABSENCE, method, 0.3)
    assert not weight.any()
