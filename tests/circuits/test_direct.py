"""Direct logit attribution sums to the true logit, and each part is what its component wrote."""

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import interp
from interp.circuits.direct import api
from interp.probing.first_token import FirstTokenSets
from tests.circuits.plain import (
    EVERY_ARCHITECTURE,
    OTHER,
    PROMPTS,
    TOKEN,
    close_to,
    loaded,
    network_of,
    plain,
    true_logits,
)
from tests.engine.tiny import LAYERS, SIZES, tiny_tokenizer


def contributions(model, prompts=PROMPTS, **options):
    return interp.attribute(model, prompts, **options).to_frame().set_index("component")["logit"]


@pytest.mark.parametrize("architecture", EVERY_ARCHITECTURE)
def test_the_components_sum_to_the_true_logit(architecture):
    parts = contributions(loaded(architecture), token=TOKEN)
    expected = true_logits(plain(architecture))[:, TOKEN].mean()
    assert parts.sum() == close_to(expected)
    # Only a bias may end up in this row, so it cannot be what makes the sum come out.
    assert (parts["biases"] != 0) == (architecture in ("gpt2", "gpt_neox", "olmo2"))
    mixers = [f"head {layer}.{head}" for layer in range(LAYERS) for head in range(4)]
    mixers = ["attention 0", *mixers[4:8], "attention 2"] if architecture == "lfm2" else mixers
    assert set(parts.index) == {"embedding", *mixers, "MLP 0", "MLP 1", "MLP 2", "biases"}


@pytest.mark.parametrize("architecture", ["gemma2", "gpt2"])
def test_a_difference_and_the_log_odds_of_a_call_sum_too(architecture):
    model, logits = loaded(architecture), true_logits(plain(architecture))
    difference = contributions(model, token=TOKEN, against=OTHER).sum()
    assert difference == close_to((logits[:, TOKEN] - logits[:, OTHER]).mean())
    first = FirstTokenSets.learn(model, [])
    odds = logits[:, first.calls].logsumexp(1) - logits[:, first.declines].logsumexp(1)
    assert contributions(model).sum() == close_to(odds.mean())


@pytest.mark.parametrize("architecture", ["llama", "granite", "olmo2", "gemma3_text"])
def test_a_part_is_the_gradient_of_its_scale_with_later_paths_cut(architecture):
    """The last block's MLP and one of its heads, from autograd on the plain model."""
    network, scales = plain(architecture), torch.ones(5, requires_grad=True)
    block = network.model.layers[-1]
    mlp = getattr(block, "post_feedforward_layernorm", block.mlp)

    def hold_divisor(_, inputs, output):
        return inputs[0] * (output / inputs[0]).detach()

    def scale_heads(_, inputs):
        return inputs[0] * scales[:4].repeat_interleave(8)

    hooks = [
        block.self_attn.o_proj.register_forward_pre_hook(scale_heads),
        block.post_attention_layernorm.register_forward_hook(hold_divisor),
        mlp.register_forward_hook(lambda _, __, output: output.detach() * scales[4]),
        network.model.norm.register_forward_hook(hold_divisor),
    ]
    true_logits(network)[:, TOKEN].mean().backward()
    for hook in hooks:
        hook.remove()
    parts = contributions(loaded(architecture), token=TOKEN)
    names = [*(f"head 2.{head}" for head in range(4)), "MLP 2"]
    np.testing.assert_allclose(parts[names], scales.grad, atol=1e-4)


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_the_parts_the_lens_and_attention_equal_those_of_transformer_lens(architecture):
    from transformer_lens.model_bridge.sources import build_bridge_from_module

    network, tokenizer = network_of(architecture)
    bridge = build_bridge_from_module(
        network, type(network).__name__, hf_config=network.config, tokenizer=tokenizer
    )
    bridge.enable_compatibility_mode(disable_warnings=True, fold_value_biases=False)
    _, cache = bridge.run_with_cache(torch.tensor(PROMPTS[:1]))
    model, pair = loaded(architecture), {"token": TOKEN, "against": OTHER}

    def read(stack):
        return cache.logit_attrs(stack, TOKEN, incorrect_tokens=OTHER, pos_slice=-1).flatten()

    parts = contributions(model, PROMPTS[:1], **pair)
    heads = read(cache.stack_head_results(pos_slice=-1))
    mlps = read(cache.decompose_resid(mode="mlp", incl_embeds=False, pos_slice=-1))
    np.testing.assert_allclose(parts.filter(like="head"), heads.detach(), atol=1e-4)
    np.testing.assert_allclose(parts.filter(like="MLP"), mlps.detach(), atol=1e-4)
    streams = [cache["resid_post", layer][:, -1:] for layer in range(LAYERS)]
    logits = torch.cat([bridge.unembed(bridge.ln_final(stream))[:, 0] for stream in streams])
    lens = interp.logit_lens(model, PROMPTS[:1], **pair).to_frame()["value"]
    np.testing.assert_allclose(lens, (logits[:, TOKEN] - logits[:, OTHER]).detach(), atol=1e-4)
    patterns = torch.stack([cache["pattern", layer][0, :, -1] for layer in range(LAYERS)])
    shares = interp.attention(model, PROMPTS[:1]).to_frame()["value"]
    np.testing.assert_allclose(shares, patterns.permute(2, 0, 1).flatten().detach(), atol=1e-5)


def test_a_planted_head_comes_first_and_beats_the_control():
    network, tokenizer = network_of("qwen2")
    attention = network.model.layers[2].self_attn
    attention.v_proj.bias[8] = 40
    attention.o_proj.weight[:, 16:].mul_(0.01)
    attention.o_proj.weight[:, 24] = network.lm_head.weight[TOKEN] / network.model.norm.weight
    frame = interp.attribute(interp.load_model(network, tokenizer), PROMPTS, token=TOKEN).to_frame()
    first = frame.loc[frame["logit"].idxmax()]
    assert (first["layer"], first["head"]) == (2, 3)
    assert first["low"] > first["random"] > 0


def test_in_bf16_the_rounding_has_a_row():
    network, tokenizer = network_of("granite")
    model = interp.load_model(network.bfloat16(), tokenizer)
    result = interp.attribute(model, PROMPTS, token=TOKEN)
    parts = result.to_frame().set_index("component")["logit"]
    assert parts.sum() == close_to(result.total["value"], 1e-5)
    assert parts.sum() == close_to(true_logits(network)[:, TOKEN].float().mean(), 0.02)
    assert 0 < abs(parts["rounding"]) < 0.02


def test_blocks_that_scale_the_stream_and_embed_the_token_again():
    sizes = {"vocab_size_per_layer_input": 384, "hidden_size_per_layer_input": 8}
    config = AutoConfig.for_model("gemma4_text", **SIZES, **sizes, global_head_dim=16)
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for block, scalar in zip(network.model.layers, (0.5, 0.8, 1.3), strict=True):
        block.layer_scalar.fill_(scalar)
    parts = contributions(interp.load_model(network, tiny_tokenizer()), token=TOKEN)
    assert parts.sum() == close_to(true_logits(network)[:, TOKEN].mean())
    silent = network.model.layers[1].per_layer_projection
    silent.weight.zero_()
    without = contributions(interp.load_model(network, tiny_tokenizer()), token=TOKEN)
    assert abs(without["embedding 1"]) < 1e-5 < abs(parts["embedding 1"])


def test_prompts_in_chunks_give_the_same(monkeypatch):
    whole = interp.attribute(loaded(), PROMPTS, token=[3, 4, 5]).to_frame()
    monkeypatch.setattr(api, "_BYTES_AT_ONCE", 1)
    chunked = interp.attribute(loaded(), PROMPTS, token=[3, 4, 5]).to_frame()
    numbers = ["logit", "low", "high", "random"]
    np.testing.assert_allclose(chunked[numbers], whole[numbers], atol=1e-5)
