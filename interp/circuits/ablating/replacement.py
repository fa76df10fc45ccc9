"""`Replacement`: the tokens at which heads are ablated, and the values that they get there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, Self

import torch
from einops import rearrange
from jaxtyping import Bool, Float
from torch import Tensor

from interp.circuits.ablating.heads import Head
from interp.engine import Ablation, Model
from interp.engine.gradients import Component, Patchable, Source, batch_rows, read_batch
from interp.engine.inference.trie import shared_length
from interp.engine.suffix_batch import SuffixBatch, prefill_prefixes
from interp.errors import InterpError
from interp.progress import track
from interp.tasks import Item

AblateAt = Literal["query", "last"]

_ITEMS_IN_A_MEAN = 48
_MOST_CLOSING_TOKENS = 16


@dataclass(frozen=True)
class Replacement:
    """An ablation of some items' queries and closing tokens, which are those that all end with.

    A head does one job on the words of a query and others on the tokens that open the reply. So
    the query has one mean, and each closing token has its own.
    """

    model: Model
    prompts: list[list[int]]
    queries: list[range]
    """The tokens of each query that are ablated, counted from the end as negative indices."""
    closing: int
    means: dict[int, Float[Tensor, "slot width"]]
    """For each layer, the value at the query and then at each closing token. Empty means zero."""

    @classmethod
    def of(cls, model: Model, items: Sequence[Item], position: AblateAt) -> Self:
        """An ablation to zero."""
        prompts = model.encode(items)
        if position == "last":
            return cls(model, prompts, [range(0)] * len(items), 1, {})
        queries = []
        for item, prompt, spans in zip(items, prompts, model.spans(items), strict=True):
            if not (query := spans.get("query")) or not query.start:
                raise InterpError(
                    f"Item {item.id} has no query, or nothing before it. Leave it out, or use "
                    'position="last".'
                )
            queries.append(range(query.start - len(prompt), query.stop - len(prompt)))
        shared = min(shared_length(prompts[0][::-1], prompt[::-1]) for prompt in prompts)
        closing = min(shared, _MOST_CLOSING_TOKENS, *(-query.stop for query in queries))
        return cls(model, prompts, queries, closing, {})

    def to_means(self, groups: Sequence[str]) -> Self:
        """The ablation to the heads' means, which are taken over evenly spaced whole groups."""
        step = -(-len(groups) // _ITEMS_IN_A_MEAN)
        sampled = set(list(dict.fromkeys(groups))[::step])
        sums: dict[int, Tensor] = {}
        counts = torch.zeros(self.closing + 1, 1)
        sample = [row for row, group in enumerate(groups) if group in sampled]
        for batch, rows in self._batches(sample, "taking means"):
            slots = self._slots(rows, batch.length).flatten(0, 1).T.float()
            counts += slots.sum(1, keepdim=True)
            for (kind, layer), values in read_batch(self.model, batch)[0].items():
                if kind == "head":
                    sums[layer] = sums.get(layer, 0) + slots @ values.flatten(0, 1).float().cpu()
        means = {layer: total / counts.clamp(min=1) for layer, total in sums.items()}
        return replace(self, means=means)

    def outputs(self, sets: Sequence[Sequence[Head]]) -> Float[Tensor, "item set d_model"]:
        """The last block's output at the last token: first as it is, then with each set ablated."""
        components = [[Component("head", *head) for head in heads] for heads in sets]
        layers = {layer for heads in sets for layer, _ in heads}
        outputs = torch.empty(len(self.prompts), len(sets) + 1, self.model.d_model)
        for batch, rows in self._batches(range(len(self.prompts)), "ablating"):
            slots = self._slots(rows, batch.length)
            source = Source({("head", at): slots.float() @ self._values(at) for at in layers})
            plain, ablated = Patchable(self.model, batch, source, slots.any(-1)).patch(components)
            outputs[rows] = torch.cat([plain[:, None], ablated], dim=1).to(outputs)
        return outputs

    def edits(self, heads: Sequence[Head]) -> list[Ablation]:
        """The same ablation as edits, under which the model can reply."""
        positions: list[int | str] = ["query", *range(-self.closing, 0)]
        edits = []
        for layer, of_layer in groupby(sorted(heads), key=lambda head: head[0]):
            numbers = [number for _, number in of_layer]
            count = self.model.runtime.blocks[layer].n_heads
            values = rearrange(self._values(layer), "slot (head d) -> slot head d", head=count)
            edits += [
                Ablation(layer=layer, head=numbers, position=position, to=value)
                for position, value in zip(positions, values, strict=True)
                if position != "query" or any(self.queries)
            ]
        return edits

    def _values(self, layer: int) -> Float[Tensor, "slot width"]:
        if self.means:
            return self.means[layer]
        return torch.zeros(self.closing + 1, self.model.runtime.blocks[layer].d_heads)

    def _slots(self, rows: Sequence[int], length: int) -> Bool[Tensor, "row token slot"]:
        """Which of the means, if any, each of the last `length` tokens gets."""
        closing = range(-self.closing, 0)
        return torch.tensor(
            [
                [[at in self.queries[row], *(at == c for c in closing)] for at in range(-length, 0)]
                for row in rows
            ]
        )

    def _batches(self, rows: Sequence[int], label: str) -> Iterator[tuple[SuffixBatch, list[int]]]:
        prompts = [self.prompts[row] for row in rows]
        widths = [max(-self.queries[row].start, self.closing) for row in rows]
        with track(label, len(rows)) as advance:
            for group in batch_rows(self.model, [[len(prompt)] for prompt in prompts], widths):
                chosen, length = [prompts[at] for at in group], max(widths[at] for at in group)
                for batch in prefill_prefixes(self.model.runtime, chosen, length, label=None):
                    yield batch, [rows[group[at]] for at in batch.rows]
                advance(len(group))
