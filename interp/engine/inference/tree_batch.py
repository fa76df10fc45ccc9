"""Decoding steps for a batch whose prompts a `TreeRunner` has computed."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine.hooks.backends import CACHE
from interp.engine.hooks.edits import Editor
from interp.engine.hooks.forward import HookedForward, Recorded
from interp.engine.inference.kv_cache import BatchKVCache
from interp.engine.inference.masks import additive_mask
from interp.engine.types import Tokens


class TreeBatch:
    """Rows that decode together, each from its own copy of its prompt's keys and values."""

    def __init__(self, forward: HookedForward, cache: BatchKVCache, lengths: Tensor) -> None:
        self._forward, self._cache, self.lengths = forward, cache, lengths
        self._starts = cache.filled - lengths

    def step(self, tokens: Tensor, editor: Editor | None = None) -> tuple[Tensor, Recorded]:
        """Feed one token to each row, and return the next logits and the activations."""
        inputs = self._inputs(tokens[:, None], self.lengths[:, None])
        newest = torch.arange(len(tokens))
        output, recorded = self._forward(inputs, record=newest, logits=1, editor=editor)
        self.accept([1] * len(tokens))
        return output.logits[:, -1], recorded

    def try_out(self, rows: Sequence[Tokens]) -> Float[Tensor, "row token vocabulary"]:
        """The logits after each of these next tokens. The rows keep only the accepted ones."""
        width = max(map(len, rows))
        tokens = torch.tensor([[*row, *[0] * (width - len(row))] for row in rows])
        # Padding repeats the last position, since a later one may lie outside the context.
        offsets = torch.arange(width).minimum(torch.tensor([[len(row) - 1] for row in rows]))
        inputs = self._inputs(tokens, self.lengths[:, None] + offsets)
        logits: Tensor = self._forward(inputs, logits=width)[0].logits
        return logits

    def accept(self, counts: Sequence[int]) -> None:
        """Keep this many of the tokens that each row was last fed."""
        self.lengths = self.lengths + torch.tensor(counts)
        self._cache.filled = self._end

    def states(self, layer: int) -> tuple[Tensor, Tensor]:
        """One layer's keys and values so far, with the prompts aligned on the right."""
        return self._cache.so_far(layer, "keys"), self._cache.so_far(layer, "values")

    def keep(self, rows: Tensor) -> None:
        """Keep these rows, in this order. One may repeat, up to the batch's first size."""
        self.lengths, self._starts = self.lengths[rows], self._starts[rows]
        self._cache.filled = self._end
        self._cache.keep(rows)

    @property
    def _end(self) -> int:
        return int((self._starts + self.lengths).max())

    def _inputs(self, tokens: Tensor, positions: Tensor) -> dict[str, Any]:
        filled, width, device = self._cache.filled, tokens.shape[1], self._forward.device
        slots = (self._starts + self.lengths)[:, None] + torch.arange(width)
        self._cache.write_next_at(None if (slots[:, 0] == filled).all() else slots)
        starts = self._starts[:, None].expand_as(slots)
        tokens, positions, starts, slots = torch.stack([tokens, positions, starts, slots]).to(
            device
        )
        keys = torch.arange(filled + width, device=device)
        visible = (starts[..., None] <= keys) & (keys <= slots[..., None])
        return {
            "input_ids": tokens,
            "position_ids": positions,
            "attention_mask": additive_mask(visible[:, None], self._forward.dtype),
            CACHE: self._cache,
            "use_cache": True,
        }
