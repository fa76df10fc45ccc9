"""The memory that a checkpoint's weights will take, worked out before they are loaded."""

from copy import deepcopy
from math import prod
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from interp.engine.checkpoints.wrappers import auto_class

# Packed weights keep the type in which they are stored.
_PACKED_BYTES = {"U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E5M2": 1, "I16": 2, "I32": 4, "U32": 4}


def stored_bytes(folder: Path, dtype: torch.dtype) -> int:
    """The size of a checkpoint's tensors, with those that are not packed cast to `dtype`."""
    total = 0
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            for tensor in map(file.get_slice, file.keys()):
                size = _PACKED_BYTES.get(tensor.get_dtype(), dtype.itemsize)
                total += prod(tensor.get_shape()) * size
    return total


def expanded_bytes(config: Any, dtype: torch.dtype) -> int:
    """The size of a quantised model once all of its weights are expanded to `dtype`."""
    with torch.device("meta"):
        network = auto_class(config).from_config(deepcopy(config))
    return int(network.num_parameters() * dtype.itemsize)
