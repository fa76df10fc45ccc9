"""Probes on every layer of a site, streamed from the cache."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from interp.probing.cross_validation import ProbeDataset, Validated, validate
from interp.probing.solvers import Method
from interp.progress import Advance

_BYTES_AT_ONCE = 2**23
"""Small enough that a batch of layers stays in the processor's cache between steps."""


def sweep_layers(
    read: Callable[[int], Tensor],
    layers: int,
    problems: Mapping[str, ProbeDataset],
    method: Method,
    seed: int = 0,
    advance: Advance = lambda _: None,
) -> dict[str, Validated]:
    """`read` gives a layer's [row, d] activations. All problems have the same rows and folds."""
    folds = next(iter(problems.values())).folds
    size = max(_BYTES_AT_ONCE // read(0).nbytes, 1)
    parts: dict[str, list[Validated]] = {name: [] for name in problems}
    for start in range(0, layers, size):
        batch = range(start, min(start + size, layers))
        features = folds.features(torch.stack([read(layer) for layer in batch]))
        for name, problem in problems.items():
            parts[name].append(validate(features, problem, method, seed))
        advance(len(batch))
    return {name: _joined(own) for name, own in parts.items()}


def _joined(parts: list[Validated]) -> Validated:
    return Validated(**{k: np.concatenate([vars(p)[k] for p in parts]) for k in vars(parts[0])})
