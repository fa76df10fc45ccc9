"""Fitting probes on every layer of a site, with only a few layers in memory at a time."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from interp.probing.cross_validation import ProbeDataset, ValidatedProbes, validate
from interp.probing.solvers import Method
from interp.progress import Advance

_BYTES_AT_ONCE = 2**23
"""Small enough that a batch of layers stays in the processor's cache between steps."""


def sweep_layers(
    read: Callable[[int], Tensor],
    layers: int,
    datasets: Mapping[str, ProbeDataset],
    method: Method,
    seed: int = 0,
    advance: Advance = lambda _: None,
) -> dict[str, ValidatedProbes]:
    """Cross-validate a probe for each dataset at every layer.

    `read` gives one layer's [row, d_model] activations. All datasets share their rows and folds.
    """
    folds = next(iter(datasets.values())).folds
    size = max(_BYTES_AT_ONCE // read(0).nbytes, 1)
    parts: dict[str, list[ValidatedProbes]] = {name: [] for name in datasets}
    for start in range(0, layers, size):
        batch = range(start, min(start + size, layers))
        features = folds.features(torch.stack([read(layer) for layer in batch]))
        for name, dataset in datasets.items():
            parts[name].append(validate(features, dataset, method, seed))
        advance(len(batch))
    return {name: _joined(batches) for name, batches in parts.items()}


def _joined(parts: list[ValidatedProbes]) -> ValidatedProbes:
    return ValidatedProbes(
        **{k: np.concatenate([vars(p)[k] for p in parts]) for k in vars(parts[0])}
    )
