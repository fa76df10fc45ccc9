"""Attention masks, and attention that skips what a mask hides."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_BAND_QUERIES = 96
_KEYS_FOR_EACH_QUERY = 4


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Turn a boolean mask into one that is added to attention scores."""
    return visible.new_zeros(visible.shape, dtype=dtype).masked_fill_(
        ~visible, torch.finfo(dtype).min
    )


class BandedMask(Tensor):
    """An additive mask that makes torch compute attention in bands of consecutive queries.

    A trie's mask hides most keys from each query, but the CPU kernel scores them all anyway. Each
    band is given only the keys that at least one of its queries sees. Every function other than
    `scaled_dot_product_attention` treats this as a plain tensor.
    """

    bands: list[tuple[slice, slice | Tensor, Tensor]]
    """For each band, its queries, the keys that they see, and the mask between the two."""

    @classmethod
    def of(cls, visible: Tensor, dtype: torch.dtype) -> Self:
        """Build the mask from a boolean tensor of shape [query, key]."""
        whole = additive_mask(visible, dtype)
        mask = whole[None, None].as_subclass(cls)
        mask.bands = []
        for queries in _bands(visible):
            keys = _as_slice_if_whole(visible[queries].any(0).nonzero()[:, 0])
            mask.bands.append((queries, keys, whole[queries, keys].contiguous()))
        return mask

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            mask = kwargs.get("attn_mask")
            if func is scaled_dot_product_attention and isinstance(mask, cls) and mask._fits(args):
                return mask._attend(*args, **kwargs)
            return func(*args, **kwargs)

    def _fits(self, args: Any) -> bool:
        """Whether the mask has one row for each query, and so is not being broadcast."""
        return len(args) == 3 and self.shape[2:] == (args[0].shape[2], args[1].shape[2])

    def _attend(self, query: Tensor, keys: Tensor, values: Tensor, **options: Any) -> Tensor:
        del options["attn_mask"]
        parts = [
            scaled_dot_product_attention(
                query[:, :, rows], _columns(keys, seen), _columns(values, seen), mask, **options
            ).transpose(1, 2)
            for rows, seen, mask in self.bands
        ]
        # Joined by token, which is the layout that the network asks for next.
        return torch.cat(parts, dim=1).transpose(1, 2)


def _bands(visible: Tensor) -> Iterator[slice]:
    """Cut the queries into bands. Long branches get their own, and short branches share."""
    # Each band copies its keys, so long prompts need wide bands.
    size = max(_BAND_QUERIES, int(visible.sum(1).max()) // _KEYS_FOR_EACH_QUERY)
    forks = ((visible[:-1] & ~visible[1:]).any(1).nonzero()[:, 0] + 1).tolist()
    branches = pairwise([0, *forks, len(visible)])
    edges = {edge for branch in branches if 2 * len(range(*branch)) > size for edge in branch}
    for start, stop in pairwise(sorted({0, *edges, len(visible)})):
        for band in torch.arange(start, stop).tensor_split(ceil((stop - start) / size)):
            yield slice(int(band[0]), int(band[-1]) + 1)


def _as_slice_if_whole(places: Tensor) -> slice | Tensor:
    first, last = int(places[0]), int(places[-1])
    return slice(first, last + 1) if last + 1 - first == len(places) else places


def _columns(states: Tensor, seen: slice | Tensor) -> Tensor:
    return states[:, :, seen] if isinstance(seen, slice) else states.index_select(2, seen)
