"""Writing what llama.cpp, PEFT and vllm-lens read."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from interp.engine import Edit
from interp.engine.edits import LowRank
from interp.engine.sources import locate
from interp.engine.weights import adapter_hash
from interp.errors import InterpError, import_extra
from interp.steering.scores import STEERING
from interp.steering.served import ADDITIVE, LORA
from interp.storage import read_json, staged_file, staged_folder

FORMS = {"safetensors": STEERING, "gguf": ADDITIVE, "vllm-lens": ADDITIVE, "lora": LORA}
"""The intervention that each format carries."""

SUFFIXES = {".safetensors": "safetensors", ".gguf": "gguf", ".json": "vllm-lens", "": "lora"}

_PREFIX = "base_model.model."
_PLAIN_LORA = {"use_dora": False, "use_rslora": False, "rank_pattern": {}, "alpha_pattern": {}}


def write_gguf(
    path: Path, edits: Sequence[Edit], model: Mapping[str, Any], overwrite: bool
) -> None:
    gguf = import_extra("gguf", "export")
    vectors = _by_layer(edits)
    with staged_file(path, overwrite=overwrite) as stage:
        writer = gguf.GGUFWriter(stage, "controlvector")
        writer.add_string("controlvector.model_hint", model["architecture"])
        writer.add_uint32("controlvector.layer_count", len(vectors))
        for layer, vector in vectors.items():
            writer.add_tensor(f"direction.{layer}", vector.numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def write_vllm_lens(path: Path, edits: Sequence[Edit], overwrite: bool) -> None:
    """Fields to add to a request. The server takes the vectors as JSON within a string."""
    vectors = _by_layer(edits)
    values = torch.stack(list(vectors.values())).numpy()
    data = base64.b64encode(values.astype("<f4").tobytes()).decode()
    vector = {
        "activations": {"data": data, "dtype": "float32", "shape": list(values.shape)},
        "layer_indices": list(vectors),
        "scale": 1.0,
        "norm_match": False,
    }
    with staged_file(path, overwrite=overwrite) as stage:
        body = {"vllm_xargs": {"apply_steering_vectors": json.dumps([vector])}}
        stage.write_text(json.dumps(body) + "\n")


def write_lora(
    path: Path, parts: Sequence[LowRank], model: Mapping[str, Any], overwrite: bool
) -> None:
    """An engine serves one LoRA a request, so a subject that is an adapter is included."""
    base, revision = model["name"].partition("@")[0], model["revision"]
    factors: dict[str, list[tuple[Tensor, Tensor]]] = {}
    template = None
    if model["adapter_hash"]:
        config, factors, template = _read_adapter(model["name"], model["adapter_hash"])
        base, revision = config["base_model_name_or_path"], config.get("revision")
    for part in parts:
        factors.setdefault(part.module, []).append((part.down, part.up))
    # vLLM takes one rank for all modules, so the smaller ones are padded with zeros.
    rank = max(sum(len(down) for down, _ in own) for own in factors.values())
    tensors = {}
    for module, own in factors.items():
        down, up = torch.cat([down for down, _ in own]), torch.cat([up for _, up in own], dim=1)
        tensors[f"{_PREFIX}{module}.lora_A.weight"] = torch.nn.functional.pad(
            down, (0, 0, 0, rank - len(down))
        )
        tensors[f"{_PREFIX}{module}.lora_B.weight"] = torch.nn.functional.pad(
            up, (0, rank - len(down))
        )
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base,
        "revision": revision,
        "r": rank,
        "lora_alpha": rank,
        "target_modules": sorted(factors),
        "fan_in_fan_out": model["architecture"] == "gpt2",
    }
    weights = save({name: own.contiguous() for name, own in tensors.items()})
    identity = [config, [part.up.sum().item() for part in parts]]
    with staged_folder(path, identity, overwrite=overwrite) as stage:
        (stage / "adapter_config.json").write_text(json.dumps(config, indent=1) + "\n")
        (stage / "adapter_model.safetensors").write_bytes(weights)
        if template:
            (stage / "chat_template.jinja").write_bytes(template)


def _by_layer(edits: Sequence[Edit]) -> dict[int, Tensor]:
    return {edit.layer: edit.strength * edit.vector.float() for edit in edits}


def _read_adapter(
    name: str, fitted_hash: str
) -> tuple[dict[str, Any], dict[str, list[tuple[Tensor, Tensor]]], bytes | None]:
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
    factors = {
        key.removeprefix(_PREFIX).partition(".lora_A.")[0]: [
            (down.float(), scale * stored[key.replace(".lora_A.", ".lora_B.")].float())
        ]
        for key, down in stored.items()
        if ".lora_A." in key
    }
    template = folder / "chat_template.jinja"
    return config, factors, template.read_bytes() if template.exists() else None
