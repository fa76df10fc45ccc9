"""Leaner forward passes for the layers of Llama and its close relatives, on a CPU.

`transformers` writes a new tensor for every small step of a norm, a rotation or a gated MLP, and
copies keys and values once for each head that shares them. These versions compute the same values
with fewer passes over memory. The self-check compares them with the originals at load.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention, silu

from interp.engine.hardware.fused_lora import fused_lora
from interp.engine.hardware.kernels import suits_kernels

_FAMILIES = ("Llama", "Mistral", "Qwen2", "Qwen3", "Granite", "GraniteMoeHybrid")


@contextmanager
def fused_layers(network: nn.Module) -> Iterator[None]:
    """Replace the `forward` of each layer that has a leaner version, during the block."""
    replaced: dict[nn.Module, Callable[..., Any]] = {}
    for module in network.modules():
        lean = _lean_forward(module)
        if forward := (partial(lean, module) if lean else fused_lora(module)):
            replaced[module] = forward
    for module, forward in replaced.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module in replaced:
            del vars(module)["forward"]


def _lean_forward(module: Any) -> Callable[..., Any] | None:
    lean = _BY_CLASS.get(type(module).__name__)
    is_stock = type(module).__module__.startswith("transformers.") and "forward" not in vars(module)
    if not (lean and is_stock and all(map(suits_kernels, module.parameters()))):
        return None
    if lean is _attention:
        return lean if module.config._attn_implementation == "sdpa" else None
    if lean is _rms_norm:
        # In bf16, another order of operations would round differently enough to change replies.
        return lean if module.weight.dtype == torch.float32 else None
    return lean if any(type(m).__name__.startswith("SiLU") for m in module.children()) else None


def _rms_norm(module: Any, stream: Tensor) -> Tensor:
    squares = torch.linalg.vector_norm(stream, dim=-1, keepdim=True).square_()
    scale = squares.div_(stream.shape[-1]).add_(module.variance_epsilon).rsqrt_()
    return (stream * scale).mul_(module.weight)


def _gated_mlp(module: Any, stream: Tensor) -> Any:
    # A caller's hook may keep a tensor that would be overwritten here.
    if any(child._forward_hooks or child._forward_pre_hooks for child in module.children()):
        return type(module).forward(module, stream)
    if hasattr(module, "input_linear"):
        gate, up = module.input_linear(stream).chunk(2, dim=-1)
        return module.output_linear(silu(gate).mul_(up))
    gate = silu(module.gate_proj(stream), inplace=True)
    return module.down_proj(gate.mul_(module.up_proj(stream)))


def _attention(module: Any, hidden_states: Tensor, **inputs: Any) -> Any:
    mask, rotation, cache = map(
        inputs.get, ("attention_mask", "position_embeddings", "past_key_values")
    )
    if mask is None or rotation is None or cache is None:
        return type(module).forward(module, hidden_states=hidden_states, **inputs)
    query, keys, values = (
        projection(hidden_states).unflatten(-1, (-1, module.head_dim))
        for projection in (module.q_proj, module.k_proj, module.v_proj)
    )
    if hasattr(module, "q_norm"):
        query, keys = module.q_norm(query), module.k_norm(keys)
    query, keys = (_rotate(states, *rotation).transpose(1, 2) for states in (query, keys))
    keys, values = cache.update(keys, values.transpose(1, 2), module.layer_idx)
    heads = scaled_dot_product_attention(
        query, keys, values, attn_mask=mask, scale=module.scaling, enable_gqa=True
    )
    return module.o_proj(rearrange(heads, "row head token d -> row token (head d)")), None


def _rotate(states: Float[Tensor, "row token head d"], cos: Tensor, sin: Tensor) -> Tensor:
    """Apply RoPE. The halves of `sin` are equal, so they can be swapped after the product."""
    half = states.shape[-1] // 2
    rotated, turned = states * cos[:, :, None], states * sin[:, :, None]
    rotated[..., :half].sub_(turned[..., half:])
    rotated[..., half:].add_(turned[..., :half])
    return rotated


_BY_KIND: dict[str, Callable[..., Any]] = {
    "RMSNorm": _rms_norm,
    "MLP": _gated_mlp,
    "Attention": _attention,
}
_BY_CLASS = {family + kind: lean for family in _FAMILIES for kind, lean in _BY_KIND.items()}
