"""Writing a LoRA for llama.cpp, with the tensor names and row order that its converter uses."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from interp.engine.hooks import LowRank
from interp.errors import InterpError, import_extra
from interp.steering.export.adapters import joined, read_model_adapter
from interp.steering.schema import GgufInfo, SteeringCard
from interp.storage import staged_file

_SAME_NAME = ("llama", "qwen2", "qwen3", "gemma", "gemma2", "gemma3", "phi3", "olmo2", "smollm3")
_ARCHITECTURES = {
    **{name: name for name in (*_SAME_NAME, "granite")},
    "mistral": "llama",
    "gemma3_text": "gemma3",
    "olmo3": "olmo2",
    "qwen2_moe": "qwen2moe",
    "granitemoeshared": "granitemoe",
}
_ROTATE_PAIRS = ("llama", "granite", "granitemoe", "smollm3")
"""In these, llama.cpp's RoPE pairs adjacent dimensions, and `transformers` a head's halves."""

_MODULE = re.compile(r".*?\.(\d+)\.(.*)")
_TENSORS = {
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.qkv_proj": "attn_qkv",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_up_proj": "ffn_up",
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
    **{f"mlp.shared_expert.{part}_proj": f"ffn_{part}_shexp" for part in ("gate", "up", "down")},
}


def describe_for_gguf(config: Any) -> GgufInfo:
    """Take from a `transformers` configuration what the export will need of it."""
    architecture = _ARCHITECTURES.get(config.model_type)
    experts = bool(getattr(config, "num_local_experts", 0))
    if config.model_type == "granitemoehybrid":
        plain = all("attention" in kind for kind in config.layer_types)
        architecture = ("granitemoe" if experts else "granite") if plain else "granitehybrid"
    heads = _head_count(config, "num_attention_heads")
    return {
        "architecture": architecture,
        "experts": experts,
        "attn_q": heads,
        "attn_k": _head_count(config, "num_key_value_heads") or heads,
    }


def _head_count(config: Any, name: str) -> int | None:
    # A few models list a count for each layer. None of them needs its rows reordered.
    if name in (getattr(config, "per_layer_attributes", None) or ()):
        return None
    return count if isinstance(count := getattr(config, name, None), int) else None


def write_gguf_lora(
    path: Path, parts: Sequence[LowRank], card: SteeringCard, overwrite: bool
) -> None:
    gguf, gguf_info = import_extra("gguf", "export"), card["compiled"]["gguf"]
    if gguf_info["architecture"] is None:
        raise _unknown(f"the architecture {card['model']['architecture']}")
    factors = joined(read_model_adapter(card["model"]), parts)
    tensors = {
        f"{name}.weight.lora_{letter}": factor.contiguous().numpy()
        for module, (down, up) in factors.items()
        for name, rows in _split(module, up, gguf_info)
        for letter, factor in (("a", down), ("b", rows))
    }
    with staged_file(path, overwrite=overwrite) as stage:
        writer = gguf.GGUFWriter(stage, gguf_info["architecture"])
        writer.add_type("adapter")
        writer.add_string("adapter.type", "lora")
        # An alpha of 0 leaves the factors unscaled, whatever their rank.
        writer.add_float32("adapter.lora.alpha", 0.0)
        for name, values in tensors.items():
            writer.add_tensor(name, values)
        finish_gguf(writer)


def finish_gguf(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _split(module: str, up: Tensor, gguf_info: GgufInfo) -> Iterator[tuple[str, Tensor]]:
    """The tensors that a module becomes, each with its rows of the LoRA's second factor."""
    match = _MODULE.fullmatch(module)
    layer, name = match.groups() if match else ("", module)
    shared = "_shexp" if gguf_info["experts"] else ""
    if name == "shared_mlp.input_linear":
        halves = zip(("gate", "up"), up.chunk(2), strict=True)
        yield from ((f"blk.{layer}.ffn_{part}{shared}", rows) for part, rows in halves)
    elif name == "shared_mlp.output_linear":
        yield f"blk.{layer}.ffn_down{shared}", up
    elif (tensor := _TENSORS.get(name)) is None:
        raise _unknown(f"the module {module}")
    elif tensor in ("attn_q", "attn_k") and gguf_info["architecture"] in _ROTATE_PAIRS:
        heads = gguf_info["attn_q"] if tensor == "attn_q" else gguf_info["attn_k"]
        assert heads is not None
        by_half = up.reshape(heads, 2, -1, up.shape[1])
        yield f"blk.{layer}.{tensor}", by_half.transpose(1, 2).reshape(up.shape)
    else:
        yield f"blk.{layer}.{tensor}", up


def _unknown(what: str) -> InterpError:
    return InterpError(
        f"interp does not know llama.cpp's name for {what}. Export with --to lora "
        '(to="lora" in export), and give that folder to llama.cpp\'s convert_lora_to_gguf.py.'
    )
