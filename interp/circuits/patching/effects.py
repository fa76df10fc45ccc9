"""Measuring effects on pairs of prompts: of every component by gradient, and of some for real."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from interp.circuits.patching.pairs import Pairs
from interp.circuits.target import Target
from interp.engine import Model
from interp.engine.gradients import (
    Component,
    Patchable,
    Place,
    Source,
    batch_rows,
    component_counts,
    read_source,
)
from interp.engine.suffix_batch import prefill_prefixes
from interp.errors import InterpError
from interp.probing.first_token import unembed_of
from interp.progress import track
from interp.statistics.jackknife import group_masks, jackknife

ESTIMATES = ("estimate", "low", "high", "at_query", "at_last")
"""The columns that hold numbers in a table of estimates."""


@dataclass(frozen=True)
class PairPatcher:
    """Patches sources into destinations, which `model` runs."""

    model: Model
    target: Target
    checkpoint: Model | None = None
    """The model that runs the sources, if it is another."""

    def estimate(self, pairs: Pairs) -> tuple[Float[Tensor, " pair"], pd.DataFrame]:
        """Each source's target less its destination's, and each component's mean estimate."""
        keep = torch.tensor(group_masks(pairs.groups), dtype=torch.float32)
        # A mean is linear, so each batch adds its part to the replicates and is then let go.
        weights = keep / keep.sum(1, keepdim=True).clamp(min=1)
        sums: dict[Place, Tensor] = {}
        gaps = torch.empty(len(pairs))
        for patchable, rows, source_scores in self.batches(pairs, "estimating"):
            scores, by_place = patchable.estimate(self.target)
            gaps[rows] = source_scores - scores
            length = patchable.batch.length
            in_query = torch.tensor(
                [[at in pairs.pairs[row].query for at in range(-length, 0)] for row in rows]
            )
            for place, effects in by_place.items():
                at_query = einsum(effects, in_query.float(), "row at part, row at -> row part")
                by_token = weights[0, rows] @ torch.stack([at_query, effects[:, -1]])
                batch_sums = torch.cat([by_token, weights[:, rows] @ effects.sum(1)])
                sums[place] = sums.get(place, 0) + batch_sums
        if not all(values.isfinite().all() for values in sums.values()):
            raise InterpError(f"A gradient of {self.model.name} is not finite. Use fp32.")
        tables = []
        for (kind, layer), values in sums.items():
            tables.append(_table(kind, layer, values.T.double().numpy()))
            if kind == "neuron":
                tables.append(_table("mlp", layer, values.sum(1)[None].double().numpy()))
        return gaps, pd.concat(tables, ignore_index=True)

    def patch(
        self, pairs: Pairs, sets: Sequence[Sequence[Component]]
    ) -> tuple[Float[Tensor, " pair"], Float[Tensor, "pair set"]]:
        """The source's target less the destination's, and the real effect of patching each set."""
        gaps, effects = torch.empty(len(pairs)), torch.empty(len(pairs), len(sets))
        for patchable, rows, source_scores in self.batches(pairs, "patching"):
            unpatched, patched = map(self.target, patchable.patch(sets))
            gaps[rows], effects[rows] = source_scores - unpatched, patched - unpatched[:, None]
        return gaps, effects

    def batches(self, pairs: Pairs, label: str) -> Iterator[tuple[Patchable, list[int], Tensor]]:
        """Yield each batch with the indices of its pairs, and the target on their sources."""
        if not component_counts(self.model):
            raise InterpError(f"{self.model.name} has no heads or neurons that can be patched.")
        reader = self.checkpoint or self.model
        source_target = self.target
        if self.checkpoint:
            source_target = replace(self.target, unembed=unembed_of(self.checkpoint))
        lengths = [(len(p.source), len(p.destination)) for p in pairs.pairs]
        with track(label, len(pairs)) as advance:
            for rows in batch_rows(self.model, lengths, [pair.width for pair in pairs.pairs]):
                chosen = [pairs.pairs[row] for row in rows]
                widths = torch.tensor([pair.width for pair in chosen])
                length, destinations = int(widths.max()), [pair.destination for pair in chosen]
                values, outputs = read_source(reader, [pair.source for pair in chosen], length)
                patched = torch.arange(-length, 0) >= -widths[:, None]
                for batch in prefill_prefixes(self.model.runtime, destinations, length, label=None):
                    source = Source(
                        {at: v[batch.rows] for at, v in values.items()}, self.checkpoint
                    )
                    yield (
                        Patchable(self.model, batch, source, patched[batch.rows]),
                        [rows[row] for row in batch.rows],
                        source_target(outputs[batch.rows]),
                    )
                advance(len(rows))


def _table(kind: str, layer: int, sums: np.ndarray) -> pd.DataFrame:
    """Each row of `sums` has the effects at the query and the last token, and then replicates."""
    replicates = sums[:, 2:]
    low = high = np.full(len(sums), np.nan)
    if replicates.shape[1] > 2:
        _, low, high = vars(jackknife(replicates)).values()
    numbers = dict(zip(ESTIMATES, (replicates[:, 0], low, high, *sums[:, :2].T), strict=True))
    return pd.DataFrame({"kind": kind, "layer": layer, "number": range(len(sums)), **numbers})
