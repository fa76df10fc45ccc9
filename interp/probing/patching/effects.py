"""Measuring the effects of one patching experiment, with intervals.

Heads and directions are chosen on the screening tools, and their effects are measured on the test
tools, so that the choice does not inflate them.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from interp.probing.intervals import as_curve, as_interval
from interp.probing.patching.swaps import HEADS, STREAM, Patcher, Place, Swap
from interp.probing.schema import PatchEffects
from interp.statistics.jackknife import jackknife, mean_replicates

CONFIRMED = 20
"""How many of the largest attributions are confirmed by exact patching."""
_RANDOM_DIRECTIONS = 3


def measure_effects(patcher: Patcher, seed: int) -> PatchEffects:
    experiment, layers = patcher.experiment, patcher.model.n_layers
    screening, testing = np.flatnonzero(~experiment.testing), np.flatnonzero(experiment.testing)
    attributions, shift = patcher.attribute(screening)
    top = _largest(attributions)
    along = [Swap(layer, STREAM, along=unit) for layer, unit in enumerate(normalize(shift))]
    kinds = {
        "stream": [Swap(layer, STREAM) for layer in range(layers)],
        "direction": along,
        "random": _randomised(along * _RANDOM_DIRECTIONS, seed),
        "top": top,
        "top_random": _randomised(top, seed),
    }
    clean, effects = patcher.swap(testing, list(chain(*kinds.values())))
    groups = np.array(experiment.groups)
    parts = effects.split([len(swaps) for swaps in kinds.values()], dim=1)
    means = {kind: _means(part, groups[testing]) for kind, part in zip(kinds, parts, strict=True)}
    screened = {
        place: jackknife(_means(values, groups[screening]))
        for place, values in attributions.items()
    }
    gap = _means(patcher.source.scores[testing] - clean, groups[testing])
    stream = means["stream"]
    with np.errstate(invalid="ignore", divide="ignore"):
        late_share = jackknife(1 - stream[max(2 * layers // 3 - 1, 0)] / stream[-1])
    return {
        "screened": len(screening),
        "confirmed": len(testing),
        "gap": as_interval(jackknife(gap)),
        "late_share": as_interval(late_share),
        "stream": as_curve(jackknife(stream)),
        "direction": as_curve(jackknife(means["direction"])),
        # Signed effects of random directions would cancel, and flatter the real one.
        "random": np.abs(means["random"][:, 0]).reshape(-1, layers).max(0).round(4).tolist(),
        "attribution": [
            {"layer": layer, "site": site, **as_curve(estimates)}
            for (layer, site), estimates in screened.items()
        ],
        "top": [
            {
                "layer": swap.layer,
                "site": swap.site,
                "head": swap.head,
                "attribution": round(
                    float(screened[swap.layer, swap.site].value[swap.head or 0]), 4
                ),
                "exact": as_interval(jackknife(exact)),
                "random": round(float(random[0]), 4),
            }
            for swap, exact, random in zip(top, means["top"], means["top_random"], strict=True)
        ],
    }


def _largest(attributions: dict[Place, Tensor]) -> list[Swap]:
    """The heads and block outputs with the largest mean attribution, as patches to confirm."""
    sizes = {
        Swap(layer, site, head if site == HEADS else None): abs(float(size))
        for (layer, site), effects in attributions.items()
        for head, size in enumerate(effects.mean(0))
        if site != STREAM
    }
    return sorted(sizes, key=sizes.__getitem__, reverse=True)[:CONFIRMED]


def _randomised(swaps: Sequence[Swap], seed: int) -> list[Swap]:
    return [replace(swap, random=seed * 100_000 + index) for index, swap in enumerate(swaps)]


def _means(values: Tensor, groups: np.ndarray) -> np.ndarray:
    return mean_replicates(values.double().numpy(), groups.tolist())
