"""Reading a checkpoint's weights one tensor at a time, and hashing their content."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import xxhash
from safetensors import safe_open
from torch import Tensor, nn

from interp.engine.checkpoints.quantised import is_quantised, tensors_of
from interp.errors import InterpError

Weights = dict[str, Callable[[], Tensor]]
"""For each parameter's name, a function that reads it in fp32, so that few are held at once."""

_NOT_BEHAVIOUR = {"_name_or_path", "transformers_version", "use_cache", "dtype", "architectures"}
_LORA_LAYER = ("base_layer", "lora_A", "lora_B")


def hash_network(network: Any) -> str:
    """Hash a network's configuration and every tensor as loaded. Its path has no effect."""
    hasher = xxhash.xxh3_128()
    config = {k: v for k, v in network.config.to_dict().items() if k not in _NOT_BEHAVIOUR}
    hasher.update(repr(sorted(config.items())).encode())
    for name, tensor in tensors_of(network).items():
        hasher.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        hasher.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def adapter_hash(folder: Path) -> str:
    return xxhash.xxh3_128_hexdigest((folder / "adapter_model.safetensors").read_bytes())


def list_weights(network: Any, folder: Path | None) -> Weights:
    """List a network's weights, with any LoRA added in.

    They are read from `folder` where possible, so that the network itself can be freed.
    """
    live = {
        # Detached, it keeps its value when an adapter is merged afterwards.
        _unwrapped_name(name): parameter.detach() if folder else parameter
        for name, parameter in network.named_parameters()
        if ".lora_" not in name and ".original_module." not in name
    }
    stored = _stored_weights(folder) if folder else {}
    retrained = {
        _unwrapped_name(n) for n, _ in network.named_parameters() if ".modules_to_save." in n
    }
    weights: Weights = {
        name: stored[name] if name in stored and name not in retrained else partial(_fp32, tensor)
        for name, tensor in live.items()
    }
    for name, module in network.named_modules():
        if all(hasattr(module, part) for part in _LORA_LAYER) and not module.merged:
            key = _unwrapped_name(f"{name}.weight")
            for adapter in [] if module.disable_adapters else module.active_adapters:
                if adapter in module.lora_A or adapter in module.lora_embedding_A:
                    weights[key] = _with_lora(weights[key], module, adapter)
    return weights


def _with_lora(read: Callable[[], Tensor], layer: Any, adapter: str) -> Callable[[], Tensor]:
    embeds = adapter in layer.lora_embedding_A
    if embeds:
        down, up = layer.lora_embedding_A[adapter], layer.lora_embedding_B[adapter]
    else:
        down, up = layer.lora_A[adapter].weight, layer.lora_B[adapter].weight
    scale, transposed = layer.scaling[adapter], embeds or layer.fan_in_fan_out
    magnitudes = layer.lora_magnitude_vector
    dora = magnitudes[adapter].weight if adapter in magnitudes else None

    def adapted() -> Tensor:
        weight = (read().T if transposed else read()) + (_fp32(up) * scale) @ _fp32(down)
        if dora is not None:
            weight = _fp32(dora)[:, None] * nn.functional.normalize(weight, dim=1)
        return weight.T if transposed else weight

    return adapted


def _stored_weights(folder: Path) -> Weights:
    """The tensors in a checkpoint's files. A quantised one has none that can be read as it is."""
    weights: Weights = {}
    if is_quantised(folder):
        return weights
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            weights |= {_unwrapped_name(name): partial(_read, path, name) for name in file.keys()}  # noqa: SIM118
    return weights


def _read(path: Path, name: str) -> Tensor:
    with safe_open(path, "pt") as file:
        return file.get_tensor(name).float()


def _fp32(tensor: Tensor) -> Tensor:
    if not tensor.is_floating_point() or tensor.itemsize == 1 or hasattr(tensor, "quant_state"):
        raise InterpError(
            "The weights of this quantised model are packed, so they cannot be read as numbers. "
            "Use its unquantised checkpoint."
        )
    return tensor.detach().cpu().float()


def _unwrapped_name(name: str) -> str:
    """A parameter's name without the parts that PEFT or the model class adds."""
    for wrapper in (".base_layer", ".modules_to_save.default"):
        name = name.replace(wrapper, "")
    return name.removeprefix("model.").removeprefix("transformer.")
