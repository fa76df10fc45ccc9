"""In every kind of MLP, the exports are one intervention, which opens and shuts."""

import json

import gguf
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import interp
from interp import InterpError
from interp.engine.hooks.architecture import SITES
from interp.engine.mlp_inputs import read_every_token
from interp.errors import InterpWarning
from interp.steering.compiled.placement import MlpView
from tests.engine.tiny import tiny_model
from tests.steering.compiled.planted import ITEMS, OPTIONS, TEST, last_logits, plant, save_model

pytestmark = pytest.mark.filterwarnings(
    "ignore:With the intervention", "ignore:This steering intervention was fitted"
)

GGUF_TENSORS = {
    "llama": ["ffn_gate", "ffn_up", "ffn_down"],
    "phi3": ["ffn_up", "ffn_down"],
    "gemma3_text": ["ffn_gate", "ffn_up", "ffn_down"],
    "olmo2": ["ffn_gate", "ffn_up", "ffn_down"],
    "granitemoehybrid": ["ffn_gate", "ffn_up", "ffn_down"],
    "qwen2_moe": ["ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"],
}


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder)


def tensors_in(folder):
    return {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}


def assert_exports_agree(fix, model, base, tmp_path):
    prompts = model.encode(TEST)
    with fix.applied(network := model.runtime.network):
        expected = last_logits(network, prompts)
    weights = load(fix.export(tmp_path / "weights", "weights"))
    lora = PeftModel.from_pretrained(load(base), fix.export(tmp_path / "lora", "lora"))
    for exported in (weights, lora):
        torch.testing.assert_close(last_logits(exported, prompts), expected, atol=2e-3, rtol=2e-3)
    return expected


@pytest.mark.parametrize("architecture", GGUF_TENSORS)
def test_every_export_carries_the_same_gate(architecture, tmp_path):
    folder = save_model(tmp_path / "model", architecture)
    model, fix = plant(folder)
    neurons, prompts = fix.interventions["steering"].neurons, model.encode(TEST)
    fixed = assert_exports_agree(fix, model, folder, tmp_path)

    seen = read_every_token(model, prompts, neurons.layer, label="")
    highest = torch.stack(
        [(seen.mlp_in[path] @ neurons.weights.gate.T).max() for path in seen.paths]
    )
    opens, shut = neurons.opens(seen.mlp_in[seen.last])[:, 0], highest < -20
    faulty = torch.tensor([item.should != "call" for item in TEST])
    assert opens[faulty].sum() > 2 * opens[~faulty].sum()
    assert shut.sum() >= 10
    (decline, *_), *_ = model.template.tokenize(["I'm sorry"])
    silenced = load(folder)
    silenced.get_submodule(neurons.mlp.down).weight.data[:, neurons.indices] = 0
    without = last_logits(silenced, prompts)
    torch.testing.assert_close(fixed[shut], without[shut], atol=1e-3, rtol=1e-3)
    assert (fixed.log_softmax(1) > without.log_softmax(1))[opens, decline].all()

    old, new = tensors_in(folder), tensors_in(tmp_path / "weights")
    changed = {key.removesuffix(".weight") for key in old if not torch.equal(old[key], new[key])}
    assert changed == {neurons.mlp.gate, neurons.mlp.up, neurons.mlp.down}
    for name in ("config.json", "tokenizer.json", "chat_template.jinja"):
        assert (tmp_path / "weights" / name).read_bytes() == (folder / name).read_bytes()
    written = gguf.GGUFReader(fix.export(tmp_path / "fix.gguf", "gguf-lora")).tensors
    assert {tensor.name for tensor in written} == {
        f"blk.{neurons.layer}.{name}.weight.lora_{letter}"
        for name in GGUF_TENSORS[architecture]
        for letter in "ab"
    }


def test_a_model_that_is_an_adapter_is_exported_with_it(tmp_path):
    base = save_model(tmp_path / "base", "llama")
    config = LoraConfig(r=2, lora_alpha=1, target_modules="all-linear", init_lora_weights=False)
    get_peft_model(load(base), config).save_pretrained(tmp_path / "adapter")
    model, fix = plant(tmp_path / "adapter")
    assert_exports_agree(fix, model, base, tmp_path)
    names = {t.name for t in gguf.GGUFReader(fix.export(tmp_path / "x.gguf", "gguf-lora")).tensors}
    assert "blk.0.attn_q.weight.lora_a" in names

    save_model(base, "llama", seed=1)
    with pytest.raises(InterpError, match="has changed since"):
        fix.export(tmp_path / "stale", "weights")
    assert not (tmp_path / "stale").exists()


def test_the_neuron_that_writes_least_is_taken():
    network, tokenizer = tiny_model()
    network.model.layers[1].mlp.up_proj.weight.data[17] *= 0.01
    runtime = interp.load_model(network, tokenizer, cache=False).runtime
    view = MlpView(runtime, runtime.blocks[1].gated_mlp)
    (neuron,), share = view.idle_neurons([torch.randn(64, 32)], 1)
    assert (neuron, share < 1e-4) == (17, True)


def test_a_shared_mlp_has_every_site():
    model = interp.load_model(*tiny_model("granitemoehybrid", num_hidden_layers=4), cache=False)
    assert model.runtime.capabilities.sites == SITES


@pytest.mark.parametrize("architecture", ["llama", "lfm2"])
def test_reading_stops_early_and_equals_a_whole_pass(architecture):
    network, tokenizer = tiny_model(architecture)
    model, prompts = interp.load_model(network, tokenizer, cache=False), [[5, 6, 7], [5, 6], [9, 6]]
    expected = model.capture(prompts, position="all")["resid_post"]
    with network.model.layers[2].register_forward_hook(lambda *_: pytest.fail("It ran.")):
        seen = read_every_token(model, prompts, 1, label="")
    assert len(seen.block_out) == 5
    for path, whole in zip(seen.paths, expected, strict=True):
        torch.testing.assert_close(seen.block_out[path], whole[:, 1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("architecture", ["gpt_neox", "qwen3_moe"])
def test_a_model_with_no_gated_mlp_is_told_so(architecture, tmp_path):
    with pytest.warns(InterpWarning, match="only under hooks.*no layer of"):
        fix = interp.steer(save_model(tmp_path, architecture), ITEMS, **OPTIONS)
    assert "no layer of" in json.dumps(fix.to_json()["not_compiled"])
