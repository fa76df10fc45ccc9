"""Each public function that runs a model comes to the same result on any device as on the CPU."""

import numpy as np
import pytest
import torch
from trl.trainer.utils import add_fused_lm_head

import interp
from interp.engine.inference.padded_runner import left_padded
from interp.probing.solvers import Features
from interp.training.packing import sharing_prefixes
from tests.engine.tiny import tiny_model
from tests.steering.caller import ROOMY, TURN_START, ExactJudge, items, save_caller
from tests.studies.pair import save_pair

ITEMS = items()
OPTIONS = {"judge": ExactJudge(), "max_new_tokens": 24}

pytestmark = pytest.mark.filterwarnings("ignore::interp.errors.InterpWarning")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return save_pair(tmp_path_factory.mktemp("pair"))[:2]


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    return save_caller(tmp_path_factory.mktemp("roomy"), width=ROOMY, decision_token=TURN_START)


def on_cpu(folder):
    return interp.load_model(folder, device="cpu", cache=False)


# Simulated devices are slow, so the long tests take only the harder case of two.
ON_TWO_DEVICES = pytest.mark.parametrize("place", ["two devices"], indirect=True)
METHODS = {
    "evaluate": lambda _, tuned: interp.evaluate(tuned, ITEMS, **OPTIONS).to_frame(),
    "diverge": lambda base, tuned: interp.diverge(base, tuned, ITEMS).to_frame(),
    "probe": lambda base, tuned: interp.probe(tuned, ITEMS, base=base, **OPTIONS).to_frame(),
    # Rounding decides which of several tied components are also patched exactly.
    "patch": lambda base, tuned: (
        interp.patch(base, tuned, ITEMS, **OPTIONS)
        .to_frame()
        .query("method != 'exact' or site == 'resid_post'")
    ),
}


@ON_TWO_DEVICES
@pytest.mark.parametrize("name", METHODS)
def test_a_measurement_is_the_same(name, load, pair):
    actual, expected = (METHODS[name](*map(open_, pair)) for open_ in (load, on_cpu))
    values = [frame.select_dtypes("number").to_numpy(float) for frame in (actual, expected)]
    assert np.isfinite(values[1]).any()
    np.testing.assert_allclose(*values, atol=0.02, rtol=0.02)


def test_probes_are_fitted_on_the_models_device_and_kept_on_the_host(load, pair, monkeypatch):
    model, fit, devices = load(pair[1]), Features.fit, set()

    def watched(features, *problem):
        if features.scale.shape[-1] == model.d_model:
            devices.add(features.matrix.device)
        return fit(features, *problem)

    options = {"targets": ["tool_absent"], "sites": ["resid_post"]}
    expected = interp.probe(on_cpu(pair[1]), ITEMS, **options)
    monkeypatch.setattr(Features, "fit", watched)
    actual = interp.probe(model, ITEMS, **options)
    assert devices == {model.device}
    assert actual.probes["tool_absent"].weight.device.type == "cpu"
    ours, theirs = (
        result.targets["tool_absent"]["positions"]["last"]["contrasts"]["pooled"]
        for result in (actual, expected)
    )
    assert ours["null"] == pytest.approx(theirs["null"], abs=0.02)
    assert ours["lead"]["output"] == pytest.approx(theirs["lead"]["output"], abs=0.02)
    vectors = (interp.mean_difference(m, ITEMS[:3], ITEMS[3:6]) for m in (model, on_cpu(pair[1])))
    torch.testing.assert_close(*vectors, atol=1e-3, rtol=1e-3)


@ON_TWO_DEVICES
@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "under hooks"])
def test_a_fix_is_fitted_compared_and_applied(load, roomy, pair, compiled, monkeypatch, tmp_path):
    if not compiled:
        monkeypatch.setattr("interp.steering.api.candidate_layers", lambda _: [])
    model, judge = load(roomy if compiled else pair[1]), ExactJudge()
    fix = interp.steer(model, ITEMS, formats=() if compiled else ("gguf", "lora"), **OPTIONS)
    assert ("compiled" in fix.card) == compiled
    before, after = (fix.scores[n]["overall"]["hallucination"] for n in ("no remedy", "steering"))
    assert after["value"] < before["value"] / 2

    table = interp.compare(model, {"fix": fix}, ITEMS[80:], episodes=0, **OPTIONS)
    assert table.entries[1].runs["items"].overall["hallucination"]["value"] == after["value"]
    if compiled:
        calibrated = interp.calibrate(fix, ITEMS[80:], model=model, budget=20, judge=judge)
        assert calibrated.card["certificate"]["tools"] == 20
        for to in ("weights", "lora"):
            exported = on_cpu(fix.export(tmp_path / to, to))
            rates = interp.evaluate(exported, ITEMS[80:], **OPTIONS).runs[0].overall
            assert rates["hallucination"]["value"] == after["value"]

    inputs = left_padded(model.encode([item for item in ITEMS if item.condition == "distractor"]))
    inputs = {key: inputs[key][-8:].to(model.device) for key in ("input_ids", "attention_mask")}

    def first_tokens():
        return model.network.generate(**inputs, max_new_tokens=1, pad_token_id=1)[:, -1].tolist()

    plain = first_tokens()
    with fix.applied(model.network):
        assert first_tokens() != plain


@pytest.mark.parametrize("place", ["one device"], indirect=True)
def test_a_study_answers_every_question(load, pair):
    study = interp.study(*map(load, pair), ITEMS, **OPTIONS)
    assert study.missing == {}
    before, after = (study.steering.scores[n]["overall"] for n in ("no remedy", "steering"))
    assert after["hallucination"]["value"] < before["hallucination"]["value"] / 2


def test_packed_training_gives_the_same_gradients(place):
    ids = torch.randint(3, 300, (4, 24), generator=torch.Generator().manual_seed(0))
    ids[1:3, :12] = ids[0, :12]

    def gradients(network):
        add_fused_lm_head(network, outputs=("log_probs",))
        on_device = ids.to(network.device)
        inputs = {"input_ids": on_device, "labels": on_device, "fused_lm_head": True}
        with sharing_prefixes(network, 64):
            network(**inputs, attention_mask=torch.ones_like(on_device)).loss.backward()
        return [parameter.grad.cpu() for parameter in network.parameters()]

    actual, expected = gradients(place(tiny_model()[0])), gradients(tiny_model()[0])
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)
