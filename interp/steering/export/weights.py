"""Exporting a compiled intervention as a whole checkpoint.

The original files are copied, and only the changed tensors are rewritten. `save_pretrained` is not
used, because it would also rewrite config.json in terms that llama.cpp's converter misreads.
"""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from interp.engine.checkpoints import locate
from interp.engine.checkpoints.quantised import is_quantised
from interp.engine.compatibility import fitted_source
from interp.engine.schema import FittedModelInfo
from interp.errors import InterpError
from interp.steering.compiled.neurons import GateNeurons, NeuronWeights
from interp.steering.export.adapters import joined, read_model_adapter
from interp.storage import read_json, staged_folder

_SETTINGS = ("config.json", "generation_config.json", "*processor_config.json")
_TOKENIZER = ("tokenizer*", "*tokens*.json", "vocab.json", "merges.txt", "chat_template.*")
_INDEX = "model.safetensors.index.json"
_OTHER_STACKS = re.compile("vision|visual|audio|mtp")
_TOLERANCE = 0.02


def write_weights(
    path: Path, neurons: GateNeurons, model_info: FittedModelInfo, overwrite: bool
) -> None:
    adapter, source = read_model_adapter(model_info), _find(model_info)
    if path.resolve() == source.resolve():
        raise InterpError(f"{path} is the model itself. Choose another folder.")
    if is_quantised(source):
        raise InterpError(
            f"{model_info['name']} is quantised, so its neurons cannot be rewritten. "
            'Use --to lora (to="lora" in export), which is applied on top.'
        )
    shards = _shards(source)
    factors = joined(adapter, ())
    mlp = neurons.mlp
    keys = {
        module: _key(module, shards, source) for module in (*factors, mlp.gate, mlp.up, mlp.down)
    }
    changed = {}
    for module, key in keys.items():
        with safe_open(shards[key], "pt") as file:
            changed[key] = file.get_tensor(key).clone()
        if module in factors:
            # In fp32, since bf16 would round part of a small adapter away.
            down, up = factors[module]
            changed[key] = changed[key].float() + up @ down
    matrices = NeuronWeights(
        changed[keys[mlp.gate]], changed[keys[mlp.up]], changed[keys[mlp.down]]
    )
    _replace_neurons(matrices, neurons, model_info["name"])
    identity = [model_info["weights_hash"], neurons.weights.gate.tolist(), neurons.columns.tolist()]
    with staged_folder(path, identity, overwrite=overwrite) as stage:
        copied = [
            file for pattern in (*_SETTINGS, *_TOKENIZER, _INDEX) for file in source.glob(pattern)
        ]
        copied += (f for pattern in _TOKENIZER if adapter for f in adapter.folder.glob(pattern))
        for file_path in filter(Path.is_file, copied):
            shutil.copyfile(file_path, stage / file_path.name)
        for shard in set(shards.values()):
            _copy_shard(shard, stage / shard.name, changed)


def _find(model_info: FittedModelInfo) -> Path:
    try:
        return locate(fitted_source(model_info)).weights
    except InterpError as error:
        raise InterpError(
            f"A checkpoint is made from the files of {model_info['name']}. {error} If the model "
            'was only in memory, use --to lora (to="lora" in export).'
        ) from error


def _shards(folder: Path) -> dict[str, Path]:
    """The file of each tensor."""
    if (single := folder / "model.safetensors").exists():
        with safe_open(single, "pt") as file:
            return dict.fromkeys(file.keys(), single)
    listed = read_json(folder / _INDEX)["weight_map"]
    return {key: folder / Path(name).name for key, name in listed.items()}


def _key(module: str, shards: Mapping[str, Path], source: Path) -> str:
    """The checkpoint's name for a module's weight.

    A model inside a multimodal wrapper may be stored under another prefix, so the fallback matches
    the part of the path from the layer's number on.
    """
    if (exact := f"{module}.weight") in shards:
        return exact
    ending = re.sub(r"^.*?(?=\.\w+\.\d+\.)", "", exact)
    matches = [
        key for key in shards if f".{key}".endswith(ending) and not _OTHER_STACKS.search(key)
    ]
    if len(matches) != 1:
        raise InterpError(
            f'{source} does not store {exact} under that name. Use --to lora (to="lora" in export).'
        )
    return matches[0]


def _replace_neurons(matrices: NeuronWeights, neurons: GateNeurons, name: str) -> None:
    """Write the new neurons in place, after checking that the old ones are as they were."""
    indices, old, new = torch.tensor(neurons.indices), neurons.original, neurons.weights
    places = (
        (matrices.gate, indices, old.gate, new.gate),
        (matrices.up, indices + neurons.mlp.up_offset, old.up, new.up),
        (matrices.down.T, indices, old.down, new.down),
    )
    for matrix, rows, before, after in places:
        fits = matrix.shape[1] == before.shape[1] and int(rows.max()) < len(matrix)
        if not fits or (matrix[rows].float() - before).norm() > _TOLERANCE * before.norm():
            raise InterpError(
                f"{name} has changed since this intervention was fitted. Steer again."
            )
        matrix[rows] = after.to(matrix.dtype)


def _copy_shard(source: Path, target: Path, changed: Mapping[str, Tensor]) -> None:
    with safe_open(source, "pt") as file:
        if changed.keys().isdisjoint(keys := file.keys()):
            shutil.copyfile(source, target)
        else:
            tensors = {
                key: changed[key] if key in changed else file.get_tensor(key) for key in keys
            }
            save_file(tensors, target, metadata=file.metadata())
