"""From replicates to the plain data of a result: values with intervals, means and gaps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from interp.divergence.measures import MEASURES, Measured, Pair
from interp.divergence.sampling import TOOL, InputSet
from interp.engine.hooks import Site
from interp.statistics.jackknife import IntervalArray, jackknife, jackknife_gap


def gap_name(reference: str) -> str:
    return f"{TOOL} - {reference}"


def summarise(pair: Pair, measured: Mapping[Site, Measured]) -> dict[str, Any]:
    """One checkpoint's entry in results.json."""
    layers = {site: _bands(own, pair.sets, over_layers=False) for site, own in measured.items()}
    final_kl = {
        inputs: {part: values[-1] for part, values in measures["lens_kl"].items()}
        for inputs, measures in layers.get("resid_post", {}).items()
        if "lens_kl" in measures
    }
    return {
        "model": pair.tuned.about,
        "base_layers": pair.base_layers,
        "same_token_ids": not (pair.base.own_tokens or pair.tuned.own_tokens),
        "layers": layers,
        "mean_over_layers": {
            site: _bands(own, pair.sets, over_layers=True) for site, own in measured.items()
        },
        "final_kl": final_kl,
        "direction_shares": {
            site: {pool: _rounded(shares.numpy()) for pool, shares in own.shares.items()}
            for site, own in measured.items()
        },
        "weights": pair.weight_changes(),
    }


def _bands(
    measured: Measured, sets: Sequence[InputSet], *, over_layers: bool
) -> dict[str, dict[str, dict[str, Any]]]:
    """[inputs][measure] = {value, low, high}, without the measures that do not apply."""
    replicates = {name: values.numpy() for name, values in measured.replicates.items()}
    tool = np.mean([replicates[s.name] for s in sets if not s.is_reference], axis=0)
    replicates = {TOOL: tool, **replicates}
    bands: dict[str, dict[str, dict[str, Any]]] = {}
    for index, (measure, scale) in enumerate(MEASURES.items()):
        own = {name: values[index] for name, values in replicates.items()}
        defined = np.isfinite([values[:, 0] for values in own.values()])
        if not defined.any():
            continue
        if over_layers:
            if not (shared := defined.all(axis=0)).any():
                continue
            own = {name: values[shared].mean(axis=0) for name, values in own.items()}
        for name, values in own.items():
            band = _plain(jackknife(values, scale))
            is_floor = measure.endswith("_shuffled")
            bands.setdefault(name, {})[measure] = {"value": band["value"]} if is_floor else band
        for name in (s.name for s in sets if s.is_reference and not is_floor):
            gap = _plain(jackknife_gap(own[TOOL], own[name]))
            bands.setdefault(gap_name(name), {})[measure] = gap
    return bands


def _plain(band: IntervalArray) -> dict[str, Any]:
    return {part: _rounded(values) for part, values in vars(band).items()}


def _rounded(values: np.ndarray) -> Any:
    """Seven significant digits, and None for NaN."""
    if np.ndim(values):
        return [_rounded(inner) for inner in values]
    return float(f"{values:.7g}") if np.isfinite(values) else None
