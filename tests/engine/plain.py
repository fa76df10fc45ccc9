"""What `transformers` alone gives, one prompt at a time: the standard the engine is held to."""

from contextlib import ExitStack, contextmanager

import torch

from interp.engine import load_model
from tests.engine.tiny import tiny_model

SITES = ("resid_pre", "attn_out", "resid_mid", "mlp_out", "resid_post")

_LLAMA_LIKE = ("model.layers", "self_attn", "mlp", "post_attention_layernorm")
_SANDWICH = (
    "model.layers",
    "post_attention_layernorm",
    "post_feedforward_layernorm",
    "pre_feedforward_layernorm",
)
# The blocks, the two modules that write to the stream, and the one that reads resid_mid.
_LAYOUTS = {
    "gemma2": _SANDWICH,
    "gemma3_text": _SANDWICH,
    "olmo2": (*_SANDWICH[:3], "mlp"),
    "gpt2": ("transformer.h", "attn", "mlp", "ln_2"),
    "gpt_neox": ("gpt_neox.layers", "attention", "mlp", None),
    "lfm2": ("model.layers", "self_attn", "feed_forward", "ffn_norm"),
}


def tiny(architecture="llama", *, backend="native", cache=False, **overrides):
    """A loaded model, and an untouched twin of its network."""
    model = load_model(*tiny_model(architecture, **overrides), backend=backend, cache=cache)
    return model, tiny_model(architecture, **overrides)[0]


def random_tokens(length, seed=0):
    return torch.randint(3, 384, (length,), generator=torch.Generator().manual_seed(seed)).tolist()


def family():
    """Prompts that share, nest and repeat, on both sides of the tiny sliding windows."""
    stem = random_tokens(5)
    branches = [stem + random_tokens(length, seed=length) for length in (1, 3, 14, 32)]
    return [*branches, stem, branches[0], stem[:1], random_tokens(4, seed=99)]


def assert_close(actual, expected, tolerance=1e-4):
    assert actual.shape == expected.shape
    assert ((actual - expected).norm(dim=-1) <= tolerance * expected.norm(dim=-1)).all()


@torch.no_grad()
def hooked(network, tokens):
    """Every site as [token, layer, d_model]."""
    stack, attention, mlp, reader = _LAYOUTS.get(network.config.model_type, _LLAMA_LIKE)
    scale = getattr(network.config, "residual_multiplier", 1)
    seen = {site: [] for site in SITES}

    def keep(site, value, scale=1):
        seen[site].append(scale * (value[0] if isinstance(value, tuple) else value)[0].float())

    with ExitStack() as hooks:
        for block in network.get_submodule(stack):
            mixer = getattr(block, attention, None) or block.conv
            for handle in (
                block.register_forward_pre_hook(lambda _, i: keep("resid_pre", i)),
                mixer.register_forward_hook(lambda _, i, o: keep("attn_out", o, scale)),
                getattr(block, mlp).register_forward_hook(
                    lambda _, i, o: keep("mlp_out", o, scale)
                ),
                block.register_forward_hook(lambda _, i, o: keep("resid_post", o)),
            ):
                hooks.enter_context(handle)
            if reader:
                module = getattr(block, reader)
                hooks.enter_context(
                    module.register_forward_pre_hook(lambda _, i: keep("resid_mid", i))
                )
        network(torch.tensor([tokens]), use_cache=False)
    if not reader:
        seen["resid_mid"] = list(map(torch.add, seen["resid_pre"], seen["attn_out"]))
    return {site: torch.stack(values, dim=1) for site, values in seen.items()}


@torch.no_grad()
def next_logits(network, tokens):
    return network(torch.tensor([tokens]), use_cache=False).logits[0, -1]


def greedy(network, prompt, limit):
    """The reply of `generate`, without its end token."""
    ids, end = torch.tensor([prompt]), network.generation_config.eos_token_id
    output = network.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=limit, do_sample=False
    )
    return [token for token in output[0, len(prompt) :].tolist() if token != end]


@contextmanager
def passes(model, before=lambda shapes: None):
    """The shape of each forward pass that a job makes. `before` may raise, to break one."""
    shapes, backend = [], model.runtime._backend
    forward = backend.forward

    def watched(inputs, hooks):
        shapes.append(tuple(inputs["input_ids"].shape))
        before(shapes)
        return forward(inputs, hooks)

    backend.forward = watched
    try:
        yield shapes
    finally:
        del backend.forward
