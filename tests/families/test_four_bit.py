"""Capture, probing and steering on a model whose weights stay packed in 4 bits."""

from importlib.util import find_spec

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

import interp
from interp import InterpError
from interp.engine.checkpoints.weights import hash_network
from interp.engine.hooks.architecture import SITES
from tests.engine.checkpoints.test_quantised import TOKENS, assert_needs
from tests.needs import unavailable
from tests.steering.compiled.planted import ITEMS, OPTIONS, TEST, last_logits, save_model


@pytest.fixture(scope="module")
def four_bit(tmp_path_factory):
    if not find_spec("bitsandbytes"):
        unavailable("bitsandbytes is not installed")
    folder = tmp_path_factory.mktemp("nf4")
    plain = save_model(tmp_path_factory.mktemp("plain"), "llama", intermediate_size=128)
    settings = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    network = AutoModelForCausalLM.from_pretrained(plain, quantization_config=settings)
    network.save_pretrained(folder)
    interp.load_model(plain).tokenizer.save_pretrained(folder)
    return folder


def test_four_bit_weights_stay_packed_and_are_captured(four_bit, monkeypatch):
    size = sum(w.nbytes for w in load_file(four_bit / "model.safetensors").values())
    model = assert_needs(four_bit, size, monkeypatch)
    assert model.sites == SITES
    assert model.runtime.module("model.layers.0.mlp.up_proj").weight.dtype == torch.uint8
    logits = model.runtime.unembed()(model.capture(TOKENS)["resid_post"][:, -1])
    expected = last_logits(AutoModelForCausalLM.from_pretrained(four_bit), TOKENS)
    torch.testing.assert_close(logits, expected, atol=0.02, rtol=0.02)
    with pytest.raises(InterpError, match="packed"):
        model.weights["layers.0.mlp.up_proj.weight"]()


def test_gradients_pass_through_four_bit_layers(four_bit):
    layer = interp.load_model(four_bit, device="cpu").runtime.module("model.layers.0.mlp.up_proj")
    inputs = torch.eye(layer.in_features, requires_grad=True)
    weight = layer(inputs)
    torch.testing.assert_close(torch.autograd.grad(weight.sum(), inputs)[0][0], weight.sum(1))


def test_hashing_leaves_a_four_bit_model_as_it_was(four_bit):
    network = AutoModelForCausalLM.from_pretrained(four_bit)
    before = last_logits(network, TOKENS)
    assert hash_network(network) == hash_network(network)
    assert torch.equal(last_logits(network, TOKENS), before)


@pytest.mark.filterwarnings("ignore:With the intervention")
def test_a_four_bit_model_is_probed_and_steered(four_bit, tmp_path):
    model = interp.load_model(four_bit, device="cpu")
    probing = interp.probe(
        model, ITEMS, targets=["tool_absent"], sites=["mlp_out"], max_new_tokens=1
    )
    probe = probing.probes["tool_absent"]
    scores = probe(model.capture(TEST, ["mlp_out"])["mlp_out"][:, probe.layer])
    faulty = torch.tensor([item.should != "call" for item in TEST])
    assert ((scores > 0.5) == faulty).float().mean() > 0.9

    fix = interp.steer(model, ITEMS, **OPTIONS)
    prompts, network = model.encode(TEST), model.network
    (decline, *_), *_ = model.template.tokenize(["I'm sorry"])
    before = last_logits(network, prompts).log_softmax(1)[:, decline]
    with fix.applied(network):
        gain = last_logits(network, prompts).log_softmax(1)[:, decline] - before
    assert gain[faulty].mean() > max(0.1, 2 * gain[~faulty].mean())
    assert (fix.export(tmp_path / "lora", "lora") / "adapter_model.safetensors").exists()
    with pytest.raises(InterpError, match="is quantised"):
        fix.export(tmp_path / "weights", "weights")
