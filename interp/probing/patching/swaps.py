"""Putting a donor's activations into a recipient: to first order everywhere, and exactly."""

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
from interp.probing.first_token import readout_of
from interp.probing.patching.pairs import Experiment

Place = tuple[int, str]

STREAM, HEADS = "resid_post", "heads"


@dataclass(frozen=True, eq=False)
class Swap:
    layer: int
    site: str
    head: int | None = None
    along: Tensor | None = None
    """A unit vector: only that component is swapped."""
    random: int | None = None
    """A seed: move just as far, in a random direction."""

    def change(self, difference: Tensor, heads: int) -> Tensor:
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
    """What the donors held in their last tokens, and how they scored."""

    activations: dict[Place, Tensor]
    """[row, token, width]"""
    scores: Tensor

    @classmethod
    def record(cls, model: Model, experiment: Experiment, tokens: int) -> Self:
        unembed, seen = readout_of(model), defaultdict(list)
        order, scores = [], []

        def keep(place: Place, activation: Tensor) -> Tensor:
            seen[place].append(activation[:, 0].to("cpu", torch.float32, copy=True))
            return activation

        hooks = {place: partial(keep, place) for place in _places(model)}
        for tails in prefill_prefixes(
            model.runtime, experiment.donors, tokens, label="reading donors"
        ):
            scores.append(experiment.measure(unembed, tails.run(hooks), tails.rows)[:, 0])
            order += tails.rows
        back = torch.tensor(order).argsort()
        return cls({k: torch.cat(v)[back] for k, v in seen.items()}, torch.cat(scores)[back])

    @property
    def tokens(self) -> int:
        return self.activations[0, STREAM].shape[1]


@dataclass(frozen=True)
class Patcher:
    model: Model
    experiment: Experiment
    donation: SourceActivations

    def attribute(self, rows: np.ndarray) -> tuple[dict[Place, Tensor], Tensor]:
        """First-order effects [row, head or 1] by place, and each layer's mean difference."""
        unembed, effects = readout_of(self.model), defaultdict(list)
        layers, order = self.model.n_layers, []
        shift = torch.zeros(layers, self.model.d_model)
        for tails, own in self._batches(rows, "screening"):
            seen: dict[Place, Tensor] = {}
            hooks = {place: partial(_watch, seen, place) for place in self.donation.activations}
            with torch.enable_grad():
                scores = self.experiment.measure(unembed, tails.run(hooks, gradients=True), own)
                gradients = torch.autograd.grad(scores.sum(), list(seen.values()))
            for (place, clean), gradient in zip(seen.items(), gradients, strict=True):
                difference = self.donation.activations[place][own] - clean.detach()[:, 0].cpu()
                product = (difference * gradient[:, 0].cpu()).sum(1)
                parts = self._heads if place[1] == HEADS else 1
                effects[place].append(product.unflatten(1, (parts, -1)).sum(2))
                if place[1] == STREAM:
                    shift[place[0]] += difference[:, -1].sum(0) / len(rows)
            order += tails.rows
        back = torch.tensor(order).argsort()
        return {place: torch.cat(own)[back] for place, own in effects.items()}, shift

    def swap(self, rows: np.ndarray, swaps: Sequence[Swap]) -> tuple[Tensor, Tensor]:
        """The unpatched scores [row], and each swap's change to them [row, swap]."""
        unembed = readout_of(self.model)
        clean, effects = torch.empty(len(rows)), torch.empty(len(rows), len(swaps))
        for tails, own in self._batches(rows, "patching"):
            for chunk in tails.chunks(len(swaps)):
                # Variant 0 is unpatched, so that it rounds as the others do.
                by_place: dict[Place, dict[int, Swap]] = defaultdict(dict)
                for variant, swap in enumerate(swaps[chunk.start : chunk.stop], 1):
                    by_place[swap.layer, swap.site][variant] = swap
                hooks = {at: partial(self._apply, at, own, some) for at, some in by_place.items()}
                scores = self.experiment.measure(unembed, tails.run(hooks, len(chunk) + 1), own)
                clean[tails.rows] = scores[:, 0]
                effects[tails.rows, chunk.start : chunk.stop] = scores[:, 1:] - scores[:, :1]
        return clean, effects

    @property
    def _heads(self) -> int:
        return int(self.model.runtime.config.num_attention_heads)

    def _batches(self, rows: np.ndarray, label: str) -> Iterator[tuple[SuffixBatch, list[int]]]:
        prompts = [self.experiment.recipients[row] for row in rows]
        for tails in prefill_prefixes(
            self.model.runtime, prompts, self.donation.tokens, label=label
        ):
            yield tails, rows[tails.rows].tolist()

    def _apply(self, at: Place, rows: list[int], swaps: dict[int, Swap], flow: Tensor) -> Tensor:
        patched, donors = flow.clone(), self.donation.activations[at][rows]
        for variant, swap in swaps.items():
            own = flow[:, variant].float().cpu()
            patched[:, variant] = (own + swap.change(donors - own, self._heads)).to(flow)
        return patched


def _places(model: Model) -> list[Place]:
    parts = [site for site in ("attn_out", "mlp_out") if site in model.sites]
    return [
        (layer, site)
        for layer, block in enumerate(model.runtime.blocks)
        for site in (*([HEADS] if block.heads and parts else []), *parts, STREAM)
    ]


def _watch(seen: dict[Place, Tensor], place: Place, activation: Tensor) -> Tensor:
    seen[place] = activation if activation.requires_grad else activation.clone().requires_grad_()
    return seen[place]
