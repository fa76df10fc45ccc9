"""Fitting probes on every layer of a site, with only a few layers in memory at a time."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from interp.probing.cross_validation import Folds, ProbeDataset, ValidatedProbes, validate
from interp.probing.solvers import Features, Method
from interp.progress import Advance

_BYTES_AT_ONCE = 2**23
"""Small enough that a batch of layers stays in the processor's cache between steps."""
_BYTES_ON_ACCELERATOR = 2**27


def fitting_device(device: torch.device) -> torch.device:
    """Where to fit the probes of a model on `device`. Apple's GPUs lack the factorisations."""
    return torch.device("cpu") if device.type == "mps" else device


def layer_batches(read: Callable[[int], Tensor], layers: int, folds: Folds) -> Iterator[Features]:
    """Standardise the layers that `read` gives, a few at a time."""
    first = read(0)
    at_once = _BYTES_AT_ONCE if first.device.type == "cpu" else _BYTES_ON_ACCELERATOR
    size = max(at_once // first.nbytes, 1)
    for start in range(0, layers, size):
        batch = range(start, min(start + size, layers))
        yield folds.features(torch.stack([read(layer) for layer in batch]))


def sweep_layers(
    read: Callable[[int], Tensor],
    layers: int,
    datasets: Mapping[str, ProbeDataset],
    method: Method,
    seed: int = 0,
    advance: Advance = lambda _: None,
) -> dict[str, ValidatedProbes]:
    """Cross-validate a probe for each dataset at every layer.

    `read` gives one layer's [row, d_model] activations, on the device that is to fit the probes.
    All datasets share their rows and folds.
    """
    folds = next(iter(datasets.values())).folds
    parts: dict[str, list[ValidatedProbes]] = {name: [] for name in datasets}
    for features in layer_batches(read, layers, folds):
        for name, dataset in datasets.items():
            parts[name].append(validate(features, dataset, method, seed))
        advance(len(features.matrix))
    return {name: _joined(batches) for name, batches in parts.items()}


def _joined(parts: list[ValidatedProbes]) -> ValidatedProbes:
    return ValidatedProbes(
        **{k: np.concatenate([vars(p)[k] for p in parts]) for k in vars(parts[0])}
    )
