"""The keys and values of rows that decode together, and attention over them on a CPU."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Int
from torch import Tensor
from torch.nn.functional import embedding_bag, scaled_dot_product_attention
from transformers import DynamicCache

from interp.engine.hardware.kernels import suits_kernels

_GROWTH = 32


class BatchKVCache(DynamicCache):
    """The key-value cache of a `TreeBatch`.

    Prompts are aligned on the right in buffers with spare slots, so that a decoding step writes
    only its new tokens and copies nothing else.
    """

    def __init__(self, rows: int, width: int, steps: int) -> None:
        super().__init__()
        self.filled = width
        """The slots that the longest row fills."""
        self._rows, self._max_rows, self._max_slots = rows, rows, width + steps
        self._buffers: dict[tuple[int, str], Tensor] = {}
        self._slots_on: Callable[[torch.device], Tensor] | None = None

    def write_next_at(self, slots: Int[Tensor, "row token"] | None) -> None:
        """Say where the next tokens go, if rows differ in length. None means after `filled`."""
        self._slots_on = None if slots is None else cache(slots.to)

    def fill(self, packed: Any, sources: dict[int, Tensor]) -> None:
        """Copy prompts from a trie chunk's cache. `sources` has each row's indices in it."""
        rows = torch.cat([torch.full_like(places, row) for row, places in sources.items()])
        slots = torch.cat([torch.arange(-len(p), 0) + self.filled for p in sources.values()])
        places = torch.cat(list(sources.values()))
        indices_on = cache(torch.stack([rows, slots, places]).to)
        for index, layer in enumerate(packed.layers):
            rows, slots, places = indices_on(layer.keys.device)
            for kind, states in (("keys", layer.keys), ("values", layer.values)):
                by_token = states[0].transpose(0, 1)
                self._buffer(index, kind, states)[rows, :, slots] = by_token[places]

    def so_far(self, layer: int, kind: str) -> Tensor:
        return self._buffers[layer, kind][: self._rows, :, : self.filled]

    def keep(self, rows: Tensor) -> None:
        moved = (rows != torch.arange(len(rows))).nonzero()[:, 0]
        indices_on = cache(torch.stack([moved, rows[moved]]).to)
        for buffer in self._buffers.values() if len(moved) else ():
            targets, sources = indices_on(buffer.device)
            buffer[targets, :, : self.filled] = buffer[sources, :, : self.filled]
        self._rows = len(rows)

    def update(
        self, keys: Tensor, values: Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        def append(kind: str, states: Tensor) -> Tensor:
            buffer = self._buffer(layer_idx, kind, states)
            end = self.filled + states.shape[2]
            if buffer.shape[2] < end:
                old, _ = self.so_far(layer_idx, kind), self._buffers.pop((layer_idx, kind))
                buffer = self._buffer(layer_idx, kind, states)
                buffer[: self._rows, :, : self.filled] = old
            used = buffer[: self._rows, :, :end]
            used[:, :, self.filled :] = states
            if self._slots_on:
                slots = self._slots_on(used.device)[:, None, :, None]
                used.scatter_(2, slots.expand_as(states), states)
            return used

        keys, values = append("keys", keys), append("values", values)
        return keys.as_subclass(_Keys) if suits_kernels(keys) else keys, values

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.filled

    def _buffer(self, layer: int, kind: str, like: Tensor) -> Tensor:
        if (layer, kind) not in self._buffers:
            heads, width = like.shape[1], like.shape[3]
            if kind == "keys" and suits_kernels(like):
                # Every slot of these is read at each step, so few are spare.
                slots = min(self.filled + _GROWTH, self._max_slots)
                buffer = like.new_zeros(self._max_rows, heads, width, slots).mT
            else:
                buffer = like.new_empty(self._max_rows, heads, self._max_slots, width)
                # Masked slots still enter the attention product, so they must be finite.
                buffer[:, :, : self.filled] = 0
            self._buffers[layer, kind] = buffer
        return self._buffers[layer, kind]


class _Keys(Tensor):
    """A tensor of keys whose memory is laid out one head dimension after another.

    Passing it to `scaled_dot_product_attention` runs `_attend` instead. Every other function treats
    it as a plain tensor.
    """

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if func is scaled_dot_product_attention and _is_plain_step(args, kwargs):
                query, keys, values = args
                return _attend(query, keys, values, kwargs["attn_mask"], kwargs.get("scale"))
            return func(*args, **kwargs)


def _is_plain_step(args: Any, kwargs: dict[str, Any]) -> bool:
    mask = kwargs.get("attn_mask")
    return (
        len(args) == 3
        and isinstance(args[1], _Keys)
        and args[2].stride()[1::2] == (args[2].stride(0) // args[2].shape[1], 1)
        and args[2].stride(2) == args[2].shape[3]
        and mask is not None
        and mask.is_floating_point()
        and mask.shape[1] == 1
        and not (kwargs.get("is_causal") or kwargs.get("dropout_p"))
    )


def _attend(
    query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float | None
) -> Tensor:
    """Attention for one decoding step. Torch's kernel is several times slower with few queries."""
    tokens, scale = query.shape[2], scale or query.shape[-1] ** -0.5
    query = rearrange(query, "row (group n) token d -> row group (n token) d", group=keys.shape[1])
    scores = _weighted_rows(query, keys.mT)[..., : keys.shape[2]].float().unflatten(2, (-1, tokens))
    probabilities = torch.add(mask[:, :, None], scores, alpha=scale).softmax(-1).flatten(2, 3)
    heads = _weighted_rows(probabilities.to(values.dtype), values)
    return rearrange(heads, "row group (n token) d -> row (group n) token d", token=tokens)


def _weighted_rows(weights: Tensor, matrices: Tensor) -> Tensor:
    """Compute `weights @ matrices` in one pass. The result includes the buffer's spare columns."""
    rows, heads, queries, terms = weights.shape
    width = matrices.stride(2)
    height = matrices.stride(1) // width
    table = matrices.as_strided((rows * heads * height, width), (width, 1))
    picked = _rows_to_sum(rows * heads, height, queries, terms)
    sums = embedding_bag(picked, table, mode="sum", per_sample_weights=weights.reshape(-1, terms))
    return sums.view(rows, heads, queries, width)


# Every layer of a step asks for the same two: one for its keys, and one for its values.
@lru_cache(maxsize=2)
def _rows_to_sum(matrices: int, height: int, queries: int, terms: int) -> Tensor:
    starts = torch.arange(matrices, dtype=torch.int32).repeat_interleave(queries) * height
    return starts[:, None] + torch.arange(terms, dtype=torch.int32)
