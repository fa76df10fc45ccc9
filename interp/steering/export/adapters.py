"""Joining an intervention's LoRA factors with those of a model that is itself an adapter."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from interp.engine.checkpoints import adapter_hash, locate
from interp.engine.hooks import LowRank
from interp.engine.schema import FittedModelInfo
from interp.errors import InterpError
from interp.storage import read_json

PEFT_PREFIX = "base_model.model."

_PLAIN_LORA = {"use_dora": False, "use_rslora": False, "rank_pattern": {}, "alpha_pattern": {}}


@dataclass(frozen=True)
class ModelAdapter:
    """The LoRA adapter of the model that was steered."""

    folder: Path
    config: dict[str, Any]
    parts: list[LowRank]


def read_model_adapter(model_info: FittedModelInfo) -> ModelAdapter | None:
    """Read the model's adapter from disk, or return None if it has none."""
    name, fitted_hash = model_info["name"], model_info["adapter_hash"]
    if not fitted_hash:
        return None
    folder = None if fitted_hash == "in memory" else locate(name).adapter
    if folder and adapter_hash(folder) != fitted_hash:
        raise InterpError(
            f"The adapter {name} has changed since this intervention was fitted. Steer again."
        )
    config = read_json(folder / "adapter_config.json") if folder else {}
    stored = load_file(folder / "adapter_model.safetensors") if folder else {}
    is_plain = all((config.get(key) or usual) == usual for key, usual in _PLAIN_LORA.items())
    if (
        folder is None
        or not is_plain
        or any(".lora_A." not in k and ".lora_B." not in k for k in stored)
    ):
        raise InterpError(
            f"The model {name} has an adapter that is not a plain LoRA on disk, so one file "
            "cannot hold both. Merge it into its base, save that, and steer the result."
        )
    scale = config["lora_alpha"] / config["r"]
    parts = [
        LowRank(
            key.removeprefix(PEFT_PREFIX).partition(".lora_A.")[0],
            down.float(),
            scale * stored[key.replace(".lora_A.", ".lora_B.")].float(),
        )
        for key, down in stored.items()
        if ".lora_A." in key
    ]
    return ModelAdapter(folder, config, parts)


def joined(
    adapter: ModelAdapter | None, parts: Sequence[LowRank]
) -> dict[str, tuple[Tensor, Tensor]]:
    """Stack the factors into one pair for each module, since a request can use only one LoRA."""
    by_module: dict[str, list[LowRank]] = {}
    for part in (*(adapter.parts if adapter else ()), *parts):
        by_module.setdefault(part.module, []).append(part)
    return {
        module: (torch.cat([p.down for p in group]), torch.cat([p.up for p in group], dim=1))
        for module, group in by_module.items()
    }
