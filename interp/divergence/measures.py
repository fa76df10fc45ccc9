"""Computing every measure for one pair of checkpoints, a layer at a time.

A measure is computed on all items, and again with each block of tools left out. These values are
its jackknife *replicates*, from which `aggregation` makes intervals.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from interp import processes
from interp.divergence import shift, similarity
from interp.divergence.sampling import TOOL, InputSet
from interp.divergence.schema import WeightChange
from interp.divergence.snapshots import Snapshot
from interp.engine.hooks import Site
from interp.errors import warn
from interp.progress import Advance, track
from interp.statistics.jackknife import Scale
from interp.storage.shards import cache_key

MEASURES: dict[str, Scale] = {
    "cka": "correlation",
    "cka_plain": "correlation",
    "procrustes": "positive",
    "cosine": "correlation",
    "relative_shift": "positive",
    "leading_share": "correlation",
    "lens_kl": "positive",
    "cka_shuffled": "linear",
    "cka_plain_shuffled": "linear",
    "procrustes_shuffled": "linear",
}
"""Each measure, and the scale on which its interval is symmetric."""

_VERSION = 1
_SHUFFLES = 4
_LENS_ROWS = 64


@dataclass(frozen=True)
class SiteMeasurements:
    """Every measure at one site. A measure that does not apply is NaN."""

    replicates: dict[str, Tensor]
    """The values for each input set, with shape [measure, layer, replicate]."""
    directions: dict[str, Tensor]
    """The shift's leading directions for each pool, with shape [layer, direction, d_model]."""
    shares: dict[str, Tensor]
    """The share of the squared shift along each of those directions, [layer, direction]."""


@dataclass(frozen=True)
class CheckpointPair:
    """The base model and one trained checkpoint, with the input sets to compare them on."""

    base: Snapshot
    tuned: Snapshot
    sets: Sequence[InputSet]
    position: tuple[str, int]
    """The name of the position, and the replies' token limit. Both go into the cache key."""

    def __post_init__(self) -> None:
        if self.same_shape and self.base.rope != self.tuned.rope:
            warn(
                f"{self.base.model_info['name']} and {self.tuned.model_info['name']} have "
                "different RoPE settings, which will show as divergence whatever training did."
            )

    @property
    def same_shape(self) -> bool:
        base, tuned = ((side.width, side.activations.layers) for side in (self.base, self.tuned))
        return base == tuned

    @property
    def base_layers(self) -> list[int]:
        """For each trained layer, the base layer at the same relative depth."""
        depth = self.tuned.activations.layers
        return torch.linspace(0, self.base.activations.layers - 1, depth).round().int().tolist()

    def measure(self, sites: Sequence[Site]) -> dict[Site, SiteMeasurements]:
        pools = list(self._pools()) if self.same_shape else []
        kinds = {"replicates": [s.name for s in self.sets], "directions": pools, "shares": pools}
        columns = [f"{kind}/{name}" for kind, names in kinds.items() for name in names]
        measurements = {}
        total = len(sites) * len(self.base_layers)
        with track(f"{self.tuned.model_info['name']}: comparing", total) as advance:
            for site in sites:
                tensors = self._cached(site, columns, partial(self._measure_site, site, advance))
                measurements[site] = SiteMeasurements(
                    *({name: tensors[f"{kind}/{name}"] for name in kinds[kind]} for kind in kinds)
                )
        return measurements

    def weight_changes(self) -> list[WeightChange]:
        """How far training moved each weight. The list is empty if the models differ in shape."""
        before, after = self.base.weights, self.tuned.weights
        names = [name for name in after if name in before]
        if not (self.same_shape and names):
            return []

        def norms(name: str) -> Tensor:
            old, new = before[name](), after[name]()
            change = (new - old).norm() if old.shape == new.shape else torch.tensor(torch.nan)
            return torch.stack([change, old.norm()])

        tensors = self._cached(
            "weights", ["norms"], lambda: {"norms": torch.stack([*map(norms, names)])}
        )
        return [
            _weight_change(name, change, size)
            for name, (change, size) in zip(names, tensors["norms"].tolist(), strict=True)
        ]

    def _measure_site(self, site: Site, advance: Advance) -> dict[str, Tensor]:
        layers = []
        for layer, base_layer in enumerate(self.base_layers):
            columns, shifts = {}, {}
            activations = self._read(site, base_layer, layer)
            for inputs, (before, after) in zip(self.sets, activations, strict=True):
                values = self._measure_set(site, before, after, inputs.keep)
                blank = torch.full((len(inputs.keep),), torch.nan, dtype=torch.float64)
                rows = [values.get(measure, blank).expand_as(blank) for measure in MEASURES]
                columns[f"replicates/{inputs.name}"] = torch.stack(rows)
                if self.same_shape:
                    shifts[inputs.name] = after - before
            for pool, names in self._pools().items() if self.same_shape else ():
                directions, shares = shift.leading_directions(torch.cat([shifts[n] for n in names]))
                columns |= {f"directions/{pool}": directions, f"shares/{pool}": shares}
            layers.append(columns)
            advance(1)
        return {
            name: torch.stack(
                [columns[name] for columns in layers], dim=int(name.startswith("replicates"))
            )
            for name in layers[0]
        }

    def _read(self, site: Site, base_layer: int, layer: int) -> list[tuple[Tensor, Tensor]]:
        rows = [row for inputs in self.sets for row in inputs.rows]
        before = self.base.activations.select(rows).layer(site, base_layer)
        after = self.tuned.activations.select(rows).layer(site, layer)
        return list(zip(before.chunk(len(self.sets)), after.chunk(len(self.sets)), strict=True))

    def _measure_set(
        self, site: Site, before: Tensor, after: Tensor, keep: Tensor
    ) -> dict[str, Tensor]:
        x, y = similarity.compact(before), similarity.compact(after)
        values = _similarities(x, y, keep)
        random = torch.Generator().manual_seed(0)
        orders = [torch.randperm(len(y), generator=random) for _ in range(_SHUFFLES)]
        floors = [_similarities(x, y[order], keep[:1]) for order in orders]
        for name in floors[0]:
            values[f"{name}_shuffled"] = torch.cat([floor[name] for floor in floors]).mean()
        if self.same_shape:
            values["cosine"] = shift.mean_of(shift.cosines(before, after), keep)
            values["relative_shift"] = shift.mean_of(shift.relative_shifts(before, after), keep)
            values["leading_share"] = shift.leading_share_of(after - before, keep)
        if site == "resid_post" and (divergences := self._lens_kl(before, after)) is not None:
            values["lens_kl"] = shift.mean_of(divergences, keep)
        return values

    def _lens_kl(self, before: Tensor, after: Tensor) -> Tensor | None:
        """The KL divergence between what each model's own head predicts from its activations."""
        old, new = self.base.unembed, self.tuned.unembed
        if not (old and new) or self.base.retokenized or self.tuned.retokenized:
            return None
        shared = min(len(old.weight), len(new.weight))
        parts = [
            shift.kl_divergence(new(a)[:, :shared], old(b)[:, :shared].to(new.weight.device)).cpu()
            for b, a in zip(before.split(_LENS_ROWS), after.split(_LENS_ROWS), strict=True)
        ]
        return torch.cat(parts)

    def _pools(self) -> dict[str, list[str]]:
        """The sets that share leading directions: all tool conditions, and each reference alone."""
        references = {s.name: [s.name] for s in self.sets if s.is_reference}
        return {TOOL: [s.name for s in self.sets if not s.is_reference], **references}

    def _cached(
        self, topic: str, columns: Sequence[str], compute: Callable[[], dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        sides = [side.activations for side in (self.base, self.tuned)]
        if not all(side.identity for side in sides):
            return compute()
        sets = [(s.name, s.is_reference, s.rows, s.keep.tolist()) for s in self.sets]
        key = cache_key(topic, sets, self.position, [(s.identity, list(s.keys)) for s in sides])
        store = self.tuned.cache.store(cache_key("divergence", _VERSION), [key])
        if key not in store:
            if not processes.is_main():
                return compute()  # The main process stores the same values.
            store.add({key: {name: values[None] for name, values in compute().items()}})
        return {name: store.read([key], name)[0][0] for name in columns}


def _similarities(x: Tensor, y: Tensor, keep: Tensor) -> dict[str, Tensor]:
    return {
        "cka": similarity.cka_of(x, y, keep, debiased=True),
        "cka_plain": similarity.cka_of(x, y, keep, debiased=False),
        "procrustes": similarity.procrustes_of(x, y, keep),
    }


def _weight_change(name: str, change: float, base_norm: float) -> WeightChange:
    match = re.search(r"\.(\d+)\.(.+)", name)
    layer, module = (int(match[1]), match[2]) if match else (None, name)
    return {
        "layer": layer,
        "module": module.removesuffix(".weight"),
        "change": change,
        "relative": change / base_norm if base_norm else None,
    }
