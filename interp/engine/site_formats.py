"""How each site is kept in the cache, and how it is read back.

Two sites are kept in a smaller form than the one that is returned. Heads are kept as their values,
before the projection that merges them, and logits as the last layer's residual stream.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt
from typing import Self

import torch
from einops import rearrange
from torch import Tensor

from interp.engine.hooks.architecture import Unembed
from interp.engine.hooks.head_projection import HeadProjection
from interp.engine.hooks.patterns import same_width, widened
from interp.engine.runtime import ModelRuntime

_FP32_BYTES = 4


@dataclass(frozen=True, kw_only=True)
class SiteFormat:
    """The format of a site that is kept as it was recorded, with one vector a token and layer."""

    depth: int
    """The number of layers that are kept."""
    width: int
    dtype: torch.dtype
    is_mean: bool
    """Whether a prompt's tokens are averaged. A mean is kept in fp32."""

    def recorded_bytes(self, length: int) -> int:
        """The size of one token as it is recorded, in a sequence of this length."""
        return self.depth * self.width * self.dtype.itemsize

    def stored_bytes(self, tokens: int, length: int) -> int:
        """The size in the cache of one sequence, of which this many tokens are recorded."""
        if self.is_mean:
            return bool(tokens) * self.recorded_bytes(length) * _FP32_BYTES // self.dtype.itemsize
        return tokens * self.recorded_bytes(length)

    def returned_bytes(self, length: int) -> int:
        """The size of one token, or of a mean, when it is read back."""
        return self.recorded_bytes(length) * _FP32_BYTES // self.dtype.itemsize

    def no_tokens(self) -> Tensor:
        """What is recorded for a sequence that lacks the position."""
        return torch.empty(0, self.depth, self.width, dtype=self.dtype)

    def to_stored(self, recorded: list[Tensor], lengths: Sequence[int]) -> list[Tensor]:
        """Convert each sequence's tokens. `lengths` counts up to the last one recorded."""
        return [self._averaged(values) for values in recorded]

    def read(self, stored: list[Tensor], layer: int) -> Tensor:
        """Join the sequences' stored rows of one layer, in fp32."""
        return torch.cat(stored).float()

    def copied(self) -> Self:
        """This format with its own copy of any weights that it needs."""
        return self

    def _averaged(self, values: Tensor) -> Tensor:
        if not self.is_mean:
            return values
        return values.float().mean(0, keepdim=True) if len(values) else values.float()


@dataclass(frozen=True, kw_only=True)
class HeadValues(SiteFormat):
    """The format of head_values, which gains an axis of heads when it is read."""

    n_heads: int

    def read(self, stored: list[Tensor], layer: int) -> Tensor:
        values = super().read(stored, layer)
        return rearrange(values, "token (head d) -> token head d", head=self.n_heads)


@dataclass(frozen=True, kw_only=True)
class HeadOutputs(SiteFormat):
    """The format of head_out, which is kept as the heads' values and projected when it is read."""

    projections: Sequence[HeadProjection]

    def returned_bytes(self, length: int) -> int:
        return sum(p.n_heads * len(p.gain) for p in self.projections) * _FP32_BYTES

    def to_stored(self, recorded: list[Tensor], lengths: Sequence[int]) -> list[Tensor]:
        if any(projection.norm for projection in self.projections):
            values = torch.cat(recorded)
            for layer, projection in enumerate(self.projections):
                values[:, layer] = projection.scaled(values[:, layer])
            recorded = list(values.split(list(map(len, recorded))))
        return super().to_stored(recorded, lengths)

    def read(self, stored: list[Tensor], layer: int) -> Tensor:
        return self.projections[layer](torch.cat(stored))

    def copied(self) -> Self:
        return replace(self, projections=[projection.copied() for projection in self.projections])


@dataclass(frozen=True, kw_only=True)
class Patterns(SiteFormat):
    """The format of attn_pattern, whose `width` is the number of heads.

    Sequences differ in their number of keys, so a stored row is one pair of a token and a key.
    """

    every_token: bool

    def recorded_bytes(self, length: int) -> int:
        return super().recorded_bytes(length) * length

    def no_tokens(self) -> Tensor:
        return super().no_tokens()[..., None]

    def to_stored(self, recorded: list[Tensor], lengths: Sequence[int]) -> list[Tensor]:
        return [
            rearrange(widened(values, length), "token layer head key -> (token key) layer head")
            for values, length in zip(super().to_stored(recorded, lengths), lengths, strict=True)
        ]

    def tokens_in(self, stored: Tensor) -> int:
        """The number of tokens whose patterns one sequence's stored rows hold."""
        return isqrt(len(stored)) if self.every_token else min(len(stored), 1)

    def of_sequence(self, stored: Tensor) -> Tensor:
        """One layer of one sequence, as [token, head, key]."""
        tokens = self.tokens_in(stored)
        keys = len(stored) // max(tokens, 1)
        return rearrange(stored, "(token key) head -> token head key", token=tokens, key=keys)

    def read(self, stored: list[Tensor], layer: int) -> Tensor:
        return torch.cat(same_width([self.of_sequence(rows) for rows in stored]))


@dataclass(frozen=True, kw_only=True)
class Logits(SiteFormat):
    """The format of logits. The unembedding is not linear, so a mean is kept as logits."""

    unembed: Unembed

    def stored_bytes(self, tokens: int, length: int) -> int:
        if self.is_mean:
            return bool(tokens) * self.returned_bytes(length)
        return super().stored_bytes(tokens, length)

    def returned_bytes(self, length: int) -> int:
        return len(self.unembed.weight) * _FP32_BYTES

    def to_stored(self, recorded: list[Tensor], lengths: Sequence[int]) -> list[Tensor]:
        if not self.is_mean:
            return recorded
        return [self._averaged(self.unembed(values)).cpu() for values in recorded]

    def read(self, stored: list[Tensor], layer: int) -> Tensor:
        values = torch.cat(stored)
        return values if self.is_mean else self.unembed(values).cpu()

    def copied(self) -> Self:
        unembed, bias = self.unembed, self.unembed.bias
        on_cpu = replace(
            unembed,
            norm=copy.deepcopy(unembed.norm).cpu(),
            weight=unembed.weight.to("cpu", copy=True),
            bias=None if bias is None else bias.to("cpu", copy=True),
        )
        return replace(self, unembed=on_cpu)


def site_format(
    runtime: ModelRuntime, site: str, layers: Sequence[int] | None, position: str
) -> SiteFormat:
    """The format of a site, which these layers must all have. None means every layer."""
    layers = layers or range(len(runtime.blocks))
    blocks = [runtime.blocks[layer] for layer in layers]
    plain = SiteFormat(
        depth=len(layers),
        width=runtime.config.hidden_size,
        dtype=runtime.dtype,
        is_mean=position in ("reply_mean", "span_mean"),
    )
    heads = vars(replace(plain, width=max(block.d_heads for block in blocks)))
    match site:
        case "head_values":
            return HeadValues(**heads, n_heads=blocks[0].n_heads)
        case "head_out":
            return HeadOutputs(**heads, projections=list(map(runtime.head_projection, layers)))
        case "attn_pattern":
            sizes = replace(plain, width=blocks[0].n_heads, dtype=torch.float32)
            return Patterns(**vars(sizes), every_token=position == "all")
        case "mlp_neurons":
            return replace(plain, width=blocks[0].d_mlp)
        case "logits":
            unembed = runtime.unembed()
            assert unembed
            return Logits(**vars(replace(plain, depth=1)), unembed=unembed)
    return plain
