"""The LoRA factors that an export carries: the fix's, and the subject's if that is an adapter."""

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
class SubjectAdapter:
    folder: Path
    config: dict[str, Any]
    parts: list[LowRank]


def read_subject_adapter(model: FittedModelInfo) -> SubjectAdapter | None:
    name, fitted_hash = model["name"], model["adapter_hash"]
    if not fitted_hash:
        return None
    folder = None if fitted_hash == "in memory" else locate(name).adapter
    if folder and adapter_hash(folder) != fitted_hash:
        raise InterpError(
            f"The adapter {name} has changed since this patch was fitted. Steer again."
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
            f"The subject {name} has an adapter that is not a plain LoRA on disk, so one file "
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
    return SubjectAdapter(folder, config, parts)


def joined(
    adapter: SubjectAdapter | None, parts: Sequence[LowRank]
) -> dict[str, tuple[Tensor, Tensor]]:
    """One pair of factors for each module, since an engine serves one LoRA a request."""
    by_module: dict[str, list[LowRank]] = {}
    for part in (*(adapter.parts if adapter else ()), *parts):
        by_module.setdefault(part.module, []).append(part)
    return {
        module: (torch.cat([p.down for p in own]), torch.cat([p.up for p in own], dim=1))
        for module, own in by_module.items()
    }
