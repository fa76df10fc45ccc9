"""One experiment's effects with intervals: screened on some tools, confirmed on the test tools."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from interp.probing.patching.swaps import HEADS, STREAM, Patcher, Place, Swap
from interp.statistics.jackknife import jackknife, mean_replicates

CONFIRMED = 20
_RANDOM_DIRECTIONS = 3


def measure_effects(patcher: Patcher, seed: int) -> dict[str, Any]:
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
    clean, effects = patcher.swap(testing, [swap for own in kinds.values() for swap in own])
    groups = np.array(experiment.groups)
    parts = effects.split([len(own) for own in kinds.values()], dim=1)
    found = {kind: _means(own, groups[testing]) for kind, own in zip(kinds, parts, strict=True)}
    screened = {
        place: jackknife(_means(own, groups[screening])) for place, own in attributions.items()
    }
    stream = found["stream"]
    with np.errstate(invalid="ignore", divide="ignore"):
        late_share = jackknife(1 - stream[max(2 * layers // 3 - 1, 0)] / stream[-1])
    return {
        "screened": len(screening),
        "confirmed": len(testing),
        "gap": jackknife(
            _means(patcher.donation.scores[testing] - clean, groups[testing])
        ).to_json(),
        "late_share": late_share.to_json(),
        "stream": jackknife(stream).to_json(),
        "direction": jackknife(found["direction"]).to_json(),
        # Signed effects of random directions would cancel, and flatter the real one.
        "random": np.abs(found["random"][:, 0]).reshape(-1, layers).max(0).round(4).tolist(),
        "attribution": [
            {"layer": layer, "site": site, **band.to_json()}
            for (layer, site), band in screened.items()
        ],
        "top": [
            {
                "layer": swap.layer,
                "site": swap.site,
                "head": swap.head,
                "attribution": round(
                    float(screened[swap.layer, swap.site].value[swap.head or 0]), 4
                ),
                "exact": jackknife(exact).to_json(),
                "random": round(float(random[0]), 4),
            }
            for swap, exact, random in zip(top, found["top"], found["top_random"], strict=True)
        ],
    }


def _largest(attributions: dict[Place, Tensor]) -> list[Swap]:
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
