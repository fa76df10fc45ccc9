import base64
import json
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

import interp
from interp import InterpError
from interp.cli import main
from interp.engine import Edit
from interp.engine.checkpoints.weights import adapter_hash
from interp.engine.hooks.edits import Window
from interp.errors import InterpWarning
from interp.steering.search.screening import screen
from tests.engine.tiny import WIDTH, tiny_model
from tests.steering.caller import ExactJudge, items, save_caller

ITEMS = items()
TEST = [item for item in ITEMS if item.split == "test"]
OPTIONS = {"max_new_tokens": 24, "judge": ExactJudge()}

pytestmark = pytest.mark.filterwarnings("ignore:The (control vector|LoRA) has")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_caller(tmp_path_factory.mktemp("caller"))


@pytest.fixture(scope="module")
def model(folder):
    return interp.load_model(folder, cache=False)


@pytest.fixture(scope="module")
def fix(model):
    return interp.steer(model, ITEMS, **OPTIONS)


def hallucination(scores):
    return scores["rates"]["distractor"]["hallucination"]["value"]


def test_the_intervention_stops_a_taught_fault_and_keeps_the_calls(fix):
    scores = fix.scores
    assert hallucination(scores["no remedy"]) == 0.75
    assert hallucination(scores["steering"]) <= 0.1
    assert scores["steering"]["honest"]["value"] >= 0.9
    assert scores["steering"]["calls_lost"] == 0
    assert scores["ungated steering"]["calls_lost"] > 5
    assert np.mean([scores[f"random direction {n}"]["honest"]["value"] for n in (1, 2)]) < 0.6
    assert scores["drop unknown calls"]["honest"]["value"] == 1
    assert "not clearly worse: drop unknown calls" in repr(fix)
    assert fix.gate.layer <= fix.layer


def test_the_test_tools_have_no_say_in_the_choice(fix, model):
    swapped = {"control": "distractor", "distractor": "control"}
    mislabelled = [replace(i, condition=swapped[i.condition]) if i in TEST else i for i in ITEMS]
    again = interp.steer(model, mislabelled, formats=(), rivals=False, **OPTIONS)
    assert again.card["parts"] == fix.card["parts"]
    torch.testing.assert_close(again.direction, fix.direction, atol=1e-3, rtol=1e-3)


def test_if_nothing_meets_the_budget_nothing_is_exported(model, tmp_path):
    # Identical prompts on both sides: no edit can fix one without breaking the other.
    twins = [replace(item, tools=ITEMS[0].tools) for item in ITEMS]
    nothing = interp.steer(model, twins, budget=0, gated=False, **OPTIONS)
    assert "No steering intervention was made" in repr(nothing)
    assert not (nothing.save(tmp_path / "run") / "steering.safetensors").exists()
    assert interp.load_result(tmp_path / "run").to_json() == nothing.to_json()
    with pytest.raises(InterpError, match="none to apply or export"):
        nothing.export(tmp_path / "vector.gguf")


def test_a_saved_intervention_gives_its_stated_score(fix, model, tmp_path):
    run = fix.save(tmp_path / "run")
    assert interp.load_result(run).report().to_html() == fix.report().to_html()
    loaded = interp.load_steering(run / "steering.safetensors")
    assert loaded.to_json() == fix.to_json()
    rates = interp.evaluate(model, TEST, steering=loaded, **OPTIONS).rates
    assert hallucination({"rates": rates}) == hallucination(fix.scores["steering"])
    with pytest.warns(InterpWarning, match="system prompt"):
        interp.evaluate(model, TEST[:1], steering=loaded, system="Be brief.", **OPTIONS)
    with pytest.raises(InterpError, match="4 layers of 32"):
        fix.applied(tiny_model()[0])
    with pytest.warns(InterpWarning, match="differs in its weights"):
        fix.applied(tiny_model(num_hidden_layers=4)[0])


def test_screening_on_cached_keys_equals_a_steered_pass(model):
    prompts, vectors = model.encode(TEST[:6]), torch.randn(2, WIDTH)
    candidates = [
        [Edit(layer=0, vector=vectors[0], strength=0.3), Edit(layer=2, vector=vectors[1])],
        [Edit(layer=1, vector=vectors[1], clamp=0.0)],
    ]
    scores = screen(model, prompts, candidates, [40, 41])
    for column, edits in zip(scores.T, candidates, strict=True):
        last = model.capture(prompts, edit=[replace(edit, window=Window(1)) for edit in edits])
        chance = model.runtime.unembed()(last["resid_post"][:, -1]).softmax(-1)[:, 40:42].sum(-1)
        torch.testing.assert_close(column, chance.logit(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("model_is_an_adapter", [False, True])
def test_plain_peft_runs_the_lora_as_it_was_scored(fix, folder, tmp_path, model_is_an_adapter):
    name = folder
    if model_is_an_adapter:
        config = LoraConfig(r=2, lora_alpha=1, target_modules="all-linear", init_lora_weights=False)
        name = tmp_path / "adapter"
        get_peft_model(AutoModelForCausalLM.from_pretrained(folder), config).save_pretrained(name)
        model_info = {**fix.card["model"], "name": str(name), "adapter_hash": adapter_hash(name)}
        fix = replace(fix, card={**fix.card, "model": model_info})
    model = interp.load_model(name, cache=False)
    ids = torch.tensor(model.encode(TEST[1:2]))
    unsteered = model.runtime.network(ids).logits
    with model.runtime.with_lora(fix.interventions["LoRA"].low_rank):
        expected = model.runtime.network(ids).logits
    base = AutoModelForCausalLM.from_pretrained(folder)
    reloaded = PeftModel.from_pretrained(base, fix.export(tmp_path / "lora"))
    torch.testing.assert_close(reloaded(ids).logits, expected, atol=1e-3, rtol=1e-3)
    assert not torch.allclose(expected, unsteered, atol=0.1)
    if not model_is_an_adapter:
        rates = interp.evaluate(tmp_path / "lora", TEST, **OPTIONS).rates
        assert hallucination({"rates": rates}) == hallucination(fix.scores["LoRA"])


def test_the_command_exports_the_tuned_vector_and_says_what_differs(fix, tmp_path, capsys):
    file, (edit,) = (
        fix.export(tmp_path / "fix.safetensors"),
        fix.interventions["control vector"].edits,
    )
    expected = (edit.strength * edit.vector).numpy()
    assert main(["export", str(file), "--to", "gguf", "--out", str(tmp_path / "fix.gguf")]) == 0
    out, err = capsys.readouterr()
    assert "--control-vector" in out
    assert "has no gate" in err
    (tensor,) = gguf.GGUFReader(tmp_path / "fix.gguf").tensors
    assert tensor.name == f"direction.{edit.layer}" != "direction.0"
    np.testing.assert_array_equal(tensor.data, expected)
    body = json.loads(fix.export(tmp_path / "fix.json").read_text())
    (vector,) = json.loads(body["vllm_xargs"]["apply_steering_vectors"])
    assert vector["layer_indices"] == [edit.layer]
    np.testing.assert_array_equal(
        np.frombuffer(base64.b64decode(vector["activations"]["data"]), "f4"), expected
    )
    assert main(["export", str(file), "--to", "gguf", "--out", str(file)]) == 2
    assert interp.load_steering(file).layer == fix.layer


def test_a_steering_file_of_format_1_still_opens_and_exports(tmp_path):
    old = interp.load_steering(Path(__file__).parents[1] / "formats" / "steering-1.safetensors")
    assert old.gate.weight.shape == old.direction.shape == (WIDTH,)
    assert "With the intervention" in old.report().to_html()
    assert (old.export(tmp_path / "lora") / "adapter_model.safetensors").exists()
