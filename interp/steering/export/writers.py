"""The export formats, and the writers of control vectors and PEFT adapters."""

import base64
import json
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from interp.engine import Edit
from interp.engine.hooks import LowRank
from interp.engine.schema import FittedModelInfo
from interp.errors import import_extra
from interp.steering.export.adapters import PEFT_PREFIX, joined, read_model_adapter
from interp.steering.export.gguf_lora import finish_gguf
from interp.steering.intervention import ADDITIVE, LORA
from interp.steering.scoring.scores import STEERING
from interp.storage import staged_file, staged_folder

FORMS = {
    "safetensors": STEERING,
    "weights": STEERING,
    "lora": LORA,
    "gguf-lora": STEERING,
    "gguf": ADDITIVE,
    "vllm-lens": ADDITIVE,
}
"""The form of the intervention that each export format carries."""

SUFFIXES = {".safetensors": "safetensors", ".gguf": "gguf", ".json": "vllm-lens", "": "lora"}
DEFAULT_NAMES = {
    **{name: f"patch{suffix}" for suffix, name in SUFFIXES.items()},
    "weights": "patched-model",
    "gguf-lora": "patch-lora.gguf",
}
_BLOCKS = re.compile(r"^.*?(?=\.\d+\.)")


def write_gguf(
    path: Path, edits: Sequence[Edit], model_info: FittedModelInfo, overwrite: bool
) -> None:
    """Write the edits as a control vector for llama.cpp."""
    gguf = import_extra("gguf", "export")
    vectors = _by_layer(edits)
    with staged_file(path, overwrite=overwrite) as stage:
        writer = gguf.GGUFWriter(stage, "controlvector")
        writer.add_string("controlvector.model_hint", model_info["architecture"])
        writer.add_uint32("controlvector.layer_count", len(vectors))
        for layer, vector in vectors.items():
            writer.add_tensor(f"direction.{layer}", vector.numpy())
        finish_gguf(writer)


def write_vllm_lens(path: Path, edits: Sequence[Edit], overwrite: bool) -> None:
    """Write the fields to add to a vllm-lens request, which takes vectors as JSON in a string."""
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
    path: Path,
    parts: Sequence[LowRank],
    model_info: FittedModelInfo,
    overwrite: bool,
    thresholds: Sequence[float | None] = (),
) -> None:
    """Write a PEFT adapter.

    An engine applies one LoRA to a request. So if the model is itself an adapter, the new one
    includes it. `thresholds` only help to tell this export from an earlier one in the same folder.
    """
    base, revision = model_info["name"].partition("@")[0], model_info["revision"]
    if adapter := read_model_adapter(model_info):
        base, revision = adapter.config["base_model_name_or_path"], adapter.config.get("revision")
    factors = joined(adapter, parts)
    if blocks := model_info.get("stored_blocks"):
        # An engine loads the checkpoint's own class, and ignores paths that it does not find.
        factors = {_BLOCKS.sub(blocks, module): pair for module, pair in factors.items()}
    # vLLM takes one rank for all modules, so the smaller ones are padded with zeros.
    rank = max(len(down) for down, _ in factors.values())
    tensors = {}
    for module, (down, up) in factors.items():
        tensors[f"{PEFT_PREFIX}{module}.lora_A.weight"] = torch.nn.functional.pad(
            down, (0, 0, 0, rank - len(down))
        )
        tensors[f"{PEFT_PREFIX}{module}.lora_B.weight"] = torch.nn.functional.pad(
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
        "fan_in_fan_out": model_info["architecture"] == "gpt2",
    }
    weights = save({name: tensor.contiguous() for name, tensor in tensors.items()})
    identity = [config, [part.up.sum().item() for part in parts], *thresholds]
    with staged_folder(path, identity, overwrite=overwrite) as stage:
        (stage / "adapter_config.json").write_text(json.dumps(config, indent=1) + "\n")
        (stage / "adapter_model.safetensors").write_bytes(weights)
        if adapter and (template := adapter.folder / "chat_template.jinja").exists():
            (stage / template.name).write_bytes(template.read_bytes())


def _by_layer(edits: Sequence[Edit]) -> dict[int, Tensor]:
    return {edit.layer: edit.strength * edit.vector.float() for edit in edits}
