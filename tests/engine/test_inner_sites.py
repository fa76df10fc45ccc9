"""Heads, patterns, neurons and logits, with `layers=` and positions by index and by span."""

from contextlib import ExitStack
from functools import cache

import pytest
import torch

from interp.engine import Edit, load_model
from interp.engine.hooks import LowRank
from interp.errors import InterpError
from tests.engine.plain import assert_close, family, hooked, passes, random_tokens, tiny
from tests.engine.tiny import ARCHITECTURES, LAYERS, WIDTH, save_tiny, tiny_model

INNER = ("head_values", "head_out", "attn_pattern", "mlp_neurons", "logits")
HEADS = 4
# The layers that have both attention heads and a dense MLP. Every layer of qwen3_moe has experts.
PLAIN_LAYERS = {"lfm2": [1], "deepseek_v3": [0]}

_MERGERS = ("o_proj", "attn.c_proj", "attention.dense", "self_attn.out_proj")
_DOWN = ("mlp.down_proj", "mlp.c_proj", "dense_4h_to_h", "feed_forward.w2")


@cache
def network_of(architecture):
    """A network whose norms and biases are not the ones and zeros that they start as."""
    network, tokenizer = tiny_model(architecture)
    for parameter in network.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.3 * torch.randn_like(parameter)
    return network, tokenizer


@cache
def loaded(architecture, backend="native"):
    if backend != "native":
        pytest.importorskip(backend.replace("-", "_"))
    return load_model(*network_of(architecture), backend=backend, cache=False)


def request_for(architecture):
    sites = [s for s in INNER if (architecture, s) != ("qwen3_moe", "mlp_neurons")]
    return {"sites": sites, "layers": PLAIN_LAYERS.get(architecture, range(LAYERS))}


@torch.no_grad()
def plain(architecture, tokens):
    """Each site with the token as its first axis, from `transformers` with eager attention."""
    network, inputs, modules = network_of(architecture)[0], {}, {}
    usual = network.config._attn_implementation
    with ExitStack() as hooks:
        for name, module in network.named_modules():
            if name.endswith(_MERGERS + _DOWN):
                place = (name.endswith(_MERGERS), int(name.split(".")[2]))
                modules[place] = module
                keep = lambda _, i, place=place: inputs.__setitem__(place, i[0][0])  # noqa: E731
                hooks.enter_context(module.register_forward_pre_hook(keep))
        hooks.callback(network.set_attn_implementation, usual)
        network.set_attn_implementation("eager")
        output = network(torch.tensor([tokens]), use_cache=False, output_attentions=True)
    layers = request_for(architecture)["layers"]
    patterns = dict(zip([n for is_heads, n in inputs if is_heads], output.attentions, strict=True))
    by_layer = {
        "head_values": [inputs[True, n].unflatten(1, (HEADS, -1)) for n in layers],
        "head_out": [heads_alone(network, n, modules[True, n], inputs[True, n]) for n in layers],
        "attn_pattern": [patterns[n][0].transpose(0, 1) for n in layers],
        "mlp_neurons": [inputs[False, n] for n in layers if (False, n) in inputs],
    }
    stacked = {site: torch.stack(values, dim=1) for site, values in by_layer.items() if values}
    return {**stacked, "logits": output.logits[0]}


def heads_alone(network, layer, merger, values):
    """What the merging projection gives with the other heads zeroed, under the whole's norm."""
    only = torch.eye(HEADS).repeat_interleave(values.shape[1] // HEADS, dim=1)
    heads = merger(values[:, None] * only) - merger(torch.zeros_like(values[:1]))
    kind = network.config.model_type
    if kind in ("gemma2", "gemma3_text", "olmo2"):
        weight = network.model.layers[layer].post_attention_layernorm.weight + (kind != "olmo2")
        size = merger(values).square().mean(-1) + network.config.rms_norm_eps
        heads = heads * weight / size.sqrt()[:, None, None]
    return heads * getattr(network.config, "residual_multiplier", 1)


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for site in expected:
        for row, wanted in zip(actual[site], expected[site], strict=True):
            assert_close(row, wanted)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_batch_equals_plain_transformers_on_each_prompt_alone(architecture):
    model, options, prompts = loaded(architecture), request_for(architecture), family()[1:7:2]
    prompts += [random_tokens(4, seed=99)]
    expected = [plain(architecture, prompt) for prompt in prompts]
    for position, pick in {"all": slice(None), "last": -1, -2: -2, 1: 1}.items():
        wanted = {site: [values[site][pick] for values in expected] for site in options["sites"]}
        assert_same(model.capture(prompts, position=position, **options), wanted)


@pytest.mark.parametrize("architecture", ["llama", "granite", "gemma2", "olmo2", "gpt2"])
def test_heads_sum_to_the_attention_output_less_its_bias(architecture):
    captured = loaded(architecture).capture(family(), ["head_out", "attn_out"])
    network, bias = network_of(architecture)[0], 0
    if architecture == "gpt2":
        bias = torch.stack([block.attn.c_proj.bias for block in network.transformer.h]).detach()
    assert captured["head_out"].shape == (len(family()), LAYERS, HEADS, WIDTH)
    assert_close(captured["head_out"].sum(2) + bias, captured["attn_out"])


@pytest.mark.parametrize("backend", ["transformer-lens", "nnsight"])
@pytest.mark.parametrize("architecture", ["granite", "gemma2", "olmo2", "gpt2", "phi3"])
def test_other_backends_agree_and_stop_at_the_last_layer(architecture, backend):
    native, other, prompts = loaded(architecture), loaded(architecture, backend), family()[1:3]
    options = {"sites": INNER, "position": "all"}
    assert_same(other.capture(prompts, **options), native.capture(prompts, **options))
    options = {"sites": INNER[:-1], "layers": [1]}
    ran, last = [], other.runtime.module(other.runtime.blocks[2].attention)
    with last.register_forward_hook(lambda *_: ran.append(True)):
        early = other.capture(prompts, **options)
        assert not ran
        other.capture(prompts)
        assert ran
    assert_same(early, native.capture(prompts, **options))


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_the_sites_equal_those_of_transformer_lens_itself(architecture):
    bridge, prompt = loaded(architecture, "transformer-lens").runtime._backend._bridge, family()[2]
    with torch.no_grad():
        logits, theirs = bridge.run_with_cache(torch.tensor([prompt]))
    ours = loaded(architecture).capture([prompt], INNER)
    assert_close(ours["logits"][0], logits[0, -1])
    for layer, block in enumerate(bridge.blocks):
        values = theirs[f"blocks.{layer}.attn.hook_z"][0, -1]
        expected = {
            "head_values": values,
            "head_out": torch.einsum("hd,hdm->hm", values, block.attn.W_O.detach()),
            "attn_pattern": theirs[f"blocks.{layer}.attn.hook_pattern"][0, :, -1],
            "mlp_neurons": theirs[f"blocks.{layer}.mlp.hook_post"][0, -1],
        }
        for site, wanted in expected.items():
            assert_close(ours[site][0][layer], wanted)


def test_patterns_line_up_across_the_chunks_of_a_tree(monkeypatch):
    model, prompts = loaded("llama"), family()
    monkeypatch.setattr(model.runtime, "_chunk_size", lambda _: 7)
    patterns = model.capture(prompts, ["attn_pattern"], position="all")["attn_pattern"]
    for pattern, prompt in zip(patterns, prompts, strict=True):
        assert_close(pattern, plain("llama", prompt)["attn_pattern"])


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "mistral", "lfm2"])
@pytest.mark.parametrize("position", ["first_answer", "reply_mean"])
def test_capture_while_generating_equals_reading_the_reply(architecture, position):
    model, prompts = loaded(architecture), family()[1:3]
    options = {"sites": INNER, "layers": [1], "position": position}
    replies = model.generate(prompts, 3)
    assert_same(
        model.capture(prompts, max_new_tokens=3, **options),
        model.capture(prompts, replies=replies, **options),
    )


def test_layers_come_in_the_order_asked_for_and_no_later_one_runs():
    model, ran = loaded("llama"), []
    expected = hooked(network_of("llama")[0], family()[2])["resid_post"][-1]
    for layers in ([-1, 0], [2, 1, 0], [1, 1], torch.tensor([0, 2])):
        assert_close(model.capture(family()[2:3], layers=layers)["resid_post"][0], expected[layers])
    assert_close(model.record(family()[2:3], layers=[2, 0]).layer("resid_post", 0), expected[2:])
    with model.runtime.module("model.layers.1.mlp").register_forward_hook(lambda *_: ran.append(1)):
        model.capture(family(), layers=0, edit=Edit(layer=2, vector=torch.ones(WIDTH)))
    assert not ran


def test_logits_follow_an_edit_after_the_layers_that_are_read():
    model, edit = loaded("llama"), Edit(layer=2, vector=torch.arange(WIDTH) / 4)
    captured = model.capture(family(), ["resid_post", "logits"], layers=[0], edit=edit)
    final = model.capture(family(), edit=edit)["resid_post"][:, -1]
    assert captured["resid_post"].shape[1] == 1
    assert_close(captured["logits"], model.runtime.unembed()(final))


def chat(*names):
    tools = [{"name": name, "description": "Does it.", "parameters": {}} for name in names]
    return {"messages": [{"role": "user", "content": "Go on"}], "tools": tools}


@pytest.mark.parametrize("architecture", ["qwen2", "gemma2"])
def test_a_span_gives_the_mean_over_its_tokens(architecture):
    model, prompt = loaded(architecture), chat("one", "two")
    (tokens,), (spans,) = model.encode([prompt]), model.spans([prompt])
    expected = plain(architecture, tokens)
    picks = {"query": list(spans["query"]), "tool.name": [*spans["one.name"], *spans["two.name"]]}
    for position, indices in picks.items():
        wanted = {site: [values[indices].mean(0)] for site, values in expected.items()}
        assert_same(model.capture([prompt], INNER, position=position), wanted)


def test_a_prompt_without_the_span_is_named_and_never_filled_in():
    model, prompts = loaded("qwen2"), [chat("one"), chat("two")]
    for site in INNER:
        assert model.record(prompts, [site], layers=0, position="one.name").lengths() == [1, 0]
    with pytest.raises(InterpError, match=r"Prompt 1 has no span 'one\.name'.*1 of 2"):
        model.capture(prompts, position="one.name")


@pytest.mark.parametrize("position", ["last", "all", -2, "query", "reply_mean"])
def test_the_cache_returns_what_was_computed(position):
    model = load_model(*network_of("olmo2"), cache=True)
    prompts = [[{"role": "user", "content": text}] for text in ("Hi", "Hi there")]
    options = {"sites": INNER, "layers": [2, 0], "position": position, "max_new_tokens": 2}
    fresh = model.capture(prompts, **options)
    with passes(model) as shapes:
        cached = model.capture(prompts[::-1], **options)
    assert not shapes
    for site in INNER:
        assert all(map(torch.equal, fresh[site], reversed(cached[site])))


def test_heads_are_cached_as_their_values():
    model, _ = tiny(cache=True)
    heads = model.capture([random_tokens(200)], ["head_out"], position="all")["head_out"][0]
    assert model.cache.size() < 1.05 * heads.nbytes / HEADS


def test_a_record_is_not_changed_by_later_training():
    network, tokenizer = tiny_model("olmo2")
    model, sites = load_model(network, tokenizer, cache=False), ["head_out", "logits"]
    recorded, expected = model.record(family(), sites), model.capture(family(), sites)
    for parameter in network.parameters():
        parameter.data *= 2
    assert_same({site: recorded.stack(site) for site in sites}, expected)


def test_heads_include_a_lora_on_their_projection():
    model = loaded("llama")
    part = LowRank(model.runtime.blocks[1].heads, torch.randn(2, WIDTH), torch.randn(WIDTH, 2))
    with model.runtime.with_lora([part]):
        captured = model.capture(family(), ["head_out", "attn_out"])
    assert_close(captured["head_out"].sum(2), captured["attn_out"])


def test_heads_that_do_not_add_up_are_refused():
    network, tokenizer = tiny_model()
    network.model.layers[1].self_attn.register_forward_hook(lambda _, i, o: (2 * o[0], o[1]))
    with pytest.raises(InterpError, match="'head_out' did not verify"):
        load_model(network, tokenizer, cache=False).capture(family(), ["head_out"])


def test_the_unembedding_is_kept_only_while_the_weights_cannot_change(tmp_path):
    model = load_model(save_tiny(tmp_path), dtype="bf16", cache=False)
    assert model.runtime.unembed() is model.runtime.unembed()
    model.network.lm_head.weight.data.zero_()
    assert not model.runtime.unembed().weight.any()


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("lfm2", {"sites": ["head_out"]}, r"Layer 0 .* other means.* layers=\[1\]"),
        ("lfm2", {"sites": ["attn_pattern"], "layers": [1, 2]}, "Layer 2 .* 'attn_pattern'"),
        ("deepseek_v3", {"sites": ["mlp_neurons"]}, r"Layer 1 .* experts.* layers=\[0\]"),
        ("qwen3_moe", {"sites": ["mlp_neurons"]}, "No layer has it"),
        ("llama", {"layers": [3]}, "no layer 3. Use 0 to 2"),
        ("llama", {"layers": [True]}, "no layer True"),
        ("llama", {"layers": []}, "is empty"),
        ("llama", {"position": -3}, "Prompt 1 has 2 tokens"),
        ("llama", {"position": 0.5}, "no position 0.5"),
        ("llama", {"position": "query"}, "Prompt 0 is text or token ids"),
    ],
)
def test_what_a_model_lacks_is_named(architecture, options, message):
    with pytest.raises(InterpError, match=message):
        loaded(architecture).capture([[5, 6, 7], [5, 6]], **options)
