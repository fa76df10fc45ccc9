"""Patching source activations into destination runs, exactly or to first order.

The first-order estimate is attribution patching: the difference between the two runs' activations
times the gradient of the metric. One backward pass gives it for every head and site.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from interp.engine import Model
from interp.engine.suffix_batch import SuffixBatch, prefill_prefixes
from interp.probing.first_token import unembed_of
from interp.probing.patching.pairs import Experiment

Place = tuple[int, str]
"""A layer and a site."""

STREAM, HEADS = "resid_post", "heads"


@dataclass(frozen=True, eq=False)
class Swap:
    """One activation patch, which covers a whole site, one head or one direction."""

    layer: int
    site: str
    head: int | None = None
    along: Tensor | None = None
    """A unit vector. If it is given, only the component along it is patched."""
    random: int | None = None
    """A seed. If it is given, the activation moves just as far, but in a random direction."""

    def change(self, difference: Tensor, heads: int) -> Tensor:
        """What to add to the destination's activation, given the source's minus that one."""
        width = difference.shape[-1]
        part = torch.ones(width)
        if self.head is not None:
            part = (torch.arange(width) // (width // heads) == self.head).float()
        size = (difference * part).norm(dim=-1) if self.along is None else difference @ self.along
        if self.random is not None:
            noise = torch.randn(width, generator=torch.Generator().manual_seed(self.random))
            return size[..., None] * normalize(noise * part, dim=0)
        return difference * part if self.along is None else size[..., None] * self.along


@dataclass(frozen=True)
class SourceActivations:
    """The activations at the last tokens of the source prompts, and their values of the metric."""

    activations: dict[Place, Tensor]
    """Each has shape [row, token, width]."""
    scores: Tensor

    @classmethod
    def record(cls, model: Model, experiment: Experiment, tokens: int) -> Self:
        unembed, recorded = unembed_of(model), defaultdict(list)
        order, scores = [], []

        def keep(place: Place, activation: Tensor) -> Tensor:
            recorded[place].append(activation[:, 0].to("cpu", torch.float32, copy=True))
            return activation

        hooks = {place: partial(keep, place) for place in _places(model)}
        for batch in prefill_prefixes(
            model.runtime, experiment.sources, tokens, label="reading source prompts"
        ):
            scores.append(experiment.measure(unembed, batch.run(hooks), batch.rows)[:, 0])
            order += batch.rows
        back = torch.tensor(order).argsort()
        return cls({k: torch.cat(v)[back] for k, v in recorded.items()}, torch.cat(scores)[back])

    @property
    def tokens(self) -> int:
        return self.activations[0, STREAM].shape[1]


@dataclass(frozen=True)
class Patcher:
    """Runs an experiment's destination prompts with activations from its source prompts."""

    model: Model
    experiment: Experiment
    source: SourceActivations

    def attribute(self, rows: np.ndarray) -> tuple[dict[Place, Tensor], Tensor]:
        """Estimate the effect of patching each place, to first order.

        The effects have shape [row, head] for heads, and [row, 1] elsewhere. The second value is
        the mean of source minus destination in the residual stream, with shape [layer, d_model].
        """
        unembed, effects = unembed_of(self.model), defaultdict(list)
        layers, order = self.model.n_layers, []
        shift = torch.zeros(layers, self.model.d_model)
        for batch, indices in self._batches(rows, "screening"):
            recorded: dict[Place, Tensor] = {}
            hooks = {place: partial(_watch, recorded, place) for place in self.source.activations}
            with torch.enable_grad():
                scores = self.experiment.measure(unembed, batch.run(hooks, gradients=True), indices)
                gradients = torch.autograd.grad(scores.sum(), list(recorded.values()))
            for (place, clean), gradient in zip(recorded.items(), gradients, strict=True):
                difference = self.source.activations[place][indices] - clean.detach()[:, 0].cpu()
                product = (difference * gradient[:, 0].cpu()).sum(1)
                parts = self._heads if place[1] == HEADS else 1
                effects[place].append(product.unflatten(1, (parts, -1)).sum(2))
                if place[1] == STREAM:
                    shift[place[0]] += difference[:, -1].sum(0) / len(rows)
            order += batch.rows
        back = torch.tensor(order).argsort()
        return {place: torch.cat(batches)[back] for place, batches in effects.items()}, shift

    def swap(self, rows: np.ndarray, swaps: Sequence[Swap]) -> tuple[Tensor, Tensor]:
        """Return the unpatched metric [row], and each patch's exact effect on it [row, swap]."""
        unembed = unembed_of(self.model)
        clean, effects = torch.empty(len(rows)), torch.empty(len(rows), len(swaps))
        for batch, indices in self._batches(rows, "patching"):
            for chunk in batch.chunks(len(swaps)):
                # Variant 0 is unpatched, so that it rounds as the others do.
                by_place: dict[Place, dict[int, Swap]] = defaultdict(dict)
                for variant, swap in enumerate(swaps[chunk.start : chunk.stop], 1):
                    by_place[swap.layer, swap.site][variant] = swap
                hooks = {
                    at: partial(self._apply, at, indices, variants)
                    for at, variants in by_place.items()
                }
                scores = self.experiment.measure(unembed, batch.run(hooks, len(chunk) + 1), indices)
                clean[batch.rows] = scores[:, 0]
                effects[batch.rows, chunk.start : chunk.stop] = scores[:, 1:] - scores[:, :1]
        return clean, effects

    @property
    def _heads(self) -> int:
        return int(self.model.runtime.config.num_attention_heads)

    def _batches(self, rows: np.ndarray, label: str) -> Iterator[tuple[SuffixBatch, list[int]]]:
        prompts = [self.experiment.destinations[row] for row in rows]
        for batch in prefill_prefixes(self.model.runtime, prompts, self.source.tokens, label=label):
            yield batch, rows[batch.rows].tolist()

    def _apply(
        self, at: Place, rows: list[int], swaps: dict[int, Swap], activation: Tensor
    ) -> Tensor:
        patched, source = activation.clone(), self.source.activations[at][rows]
        for variant, swap in swaps.items():
            clean = activation[:, variant].float().cpu()
            patched[:, variant] = (clean + swap.change(source - clean, self._heads)).to(activation)
        return patched


def _places(model: Model) -> list[Place]:
    parts = [site for site in ("attn_out", "mlp_out") if site in model.sites]
    return [
        (layer, site)
        for layer, block in enumerate(model.runtime.blocks)
        for site in (*([HEADS] if block.heads and parts else []), *parts, STREAM)
    ]


def _watch(recorded: dict[Place, Tensor], place: Place, activation: Tensor) -> Tensor:
    recorded[place] = (
        activation if activation.requires_grad else activation.clone().requires_grad_()
    )
    return recorded[place]
