"""Turning jackknife replicates into a result's data: intervals, means over layers and gaps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from interp.divergence.measures import MEASURES, CheckpointPair, SiteMeasurements
from interp.divergence.sampling import TOOL, InputSet
from interp.divergence.schema import CheckpointDivergence, MeasureByLayer, MeasureValue
from interp.engine.hooks import Site
from interp.statistics.jackknife import IntervalArray, jackknife, jackknife_gap


def gap_name(reference: str) -> str:
    """The name under which a result stores the tool prompts' value minus a reference's."""
    return f"{TOOL} - {reference}"


def summarise(
    pair: CheckpointPair, measurements: Mapping[Site, SiteMeasurements]
) -> CheckpointDivergence:
    """Build one checkpoint's entry in results.json."""
    layers: dict[str, dict[str, dict[str, MeasureByLayer]]] = {
        site: _intervals(at_site, pair.sets, over_layers=False)
        for site, at_site in measurements.items()
    }
    return {
        "model": pair.tuned.model_info,
        "base_layers": pair.base_layers,
        "same_token_ids": not (pair.base.retokenized or pair.tuned.retokenized),
        "layers": layers,
        "mean_over_layers": {
            site: _intervals(at_site, pair.sets, over_layers=True)
            for site, at_site in measurements.items()
        },
        "final_kl": {
            inputs: _last_layer(measures["lens_kl"])
            for inputs, measures in layers.get("resid_post", {}).items()
            if "lens_kl" in measures
        },
        "direction_shares": {
            site: {pool: _rounded(shares.numpy()) for pool, shares in at_site.shares.items()}
            for site, at_site in measurements.items()
        },
        "weights": pair.weight_changes(),
    }


def _intervals(
    measurements: SiteMeasurements, sets: Sequence[InputSet], *, over_layers: bool
) -> dict[str, dict[str, Any]]:
    """The intervals of every measure that applies, indexed by input set and measure.

    Each is a `MeasureValue` with `over_layers`, and otherwise a `MeasureByLayer`.
    """
    replicates = {name: values.numpy() for name, values in measurements.replicates.items()}
    tool = np.mean([replicates[s.name] for s in sets if not s.is_reference], axis=0)
    replicates = {TOOL: tool, **replicates}
    intervals: dict[str, dict[str, Any]] = {}
    for index, (measure, scale) in enumerate(MEASURES.items()):
        by_set = {name: values[index] for name, values in replicates.items()}
        defined = np.isfinite([values[:, 0] for values in by_set.values()])
        if not defined.any():
            continue
        if over_layers:
            if not (shared := defined.all(axis=0)).any():
                continue
            by_set = {name: values[shared].mean(axis=0) for name, values in by_set.items()}
        is_floor = measure.endswith("_shuffled")
        for name, values in by_set.items():
            interval = _plain(jackknife(values, scale))
            stored = {"value": interval["value"]} if is_floor else interval
            intervals.setdefault(name, {})[measure] = stored
        for name in (s.name for s in sets if s.is_reference and not is_floor):
            gap = _plain(jackknife_gap(by_set[TOOL], by_set[name]))
            intervals.setdefault(gap_name(name), {})[measure] = gap
    return intervals


def _last_layer(curve: MeasureByLayer) -> MeasureValue:
    return {"value": curve["value"][-1], "low": curve["low"][-1], "high": curve["high"][-1]}


def _plain(interval: IntervalArray) -> dict[str, Any]:
    return {part: _rounded(values) for part, values in vars(interval).items()}


def _rounded(values: np.ndarray) -> Any:
    """Round to seven significant digits, and replace NaN and infinity with None."""
    if np.ndim(values):
        return [_rounded(inner) for inner in values]
    return float(f"{values:.7g}") if np.isfinite(values) else None
