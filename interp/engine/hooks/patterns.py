"""Attention patterns, computed only for the tokens that are recorded.

Fused attention never holds the pattern. Its queries, keys and mask are noted as it runs, and the
few wanted rows are computed from them, so the network keeps its fast kernel.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from einops import einsum, rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from interp.errors import InterpError

_HIDDEN = (
    "This model's attention does not reveal its pattern. If you loaded the network yourself, load "
    'it with attn_implementation="sdpa" or "eager".'
)
_SDPA_ARGUMENTS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal", "scale")


@dataclass(frozen=True)
class _FusedCall:
    """The arguments of one call to `scaled_dot_product_attention`."""

    query: Float[Tensor, "row head token d_head"]
    key: Float[Tensor, "row group key d_head"]
    mask: Tensor | None
    is_causal: bool
    scale: float | None

    def weights(self, rows: Tensor, columns: Tensor, length: int) -> Float[Tensor, "n head key"]:
        """The pattern of the tokens at these rows, which are in rising order, and columns."""
        # With one token a row, the heads that share their keys may be laid out as tokens.
        query = rearrange(
            self.query, "row group (n token) d -> row (group n) token d", token=length
        )
        slots = torch.arange(len(rows), device=rows.device) - torch.searchsorted(rows, rows)
        wanted = query.new_zeros(len(query), int(slots.max()) + 1, *query.shape[1::2])
        wanted[rows, slots] = query[rows, :, columns]
        grouped = rearrange(
            wanted, "row slot (group n) d -> row slot group n d", group=self._groups
        )
        scores = einsum(
            grouped.float(),
            self.key.float(),
            "row slot group n d, row group key d -> row slot group n key",
        )
        scores = rearrange(scores[rows, slots], "token group n key -> token (group n) key")
        scores *= query.shape[-1] ** -0.5 if self.scale is None else self.scale
        if self.is_causal:
            later = torch.arange(scores.shape[-1], device=rows.device) > columns[:, None, None]
            scores.masked_fill_(later, -torch.inf)
        if self.mask is not None:
            mask = self.mask.expand(*self.query.shape[:3], -1)
            mask = mask.reshape(*query.shape[:3], -1)[rows, :, columns]
            scores = scores + mask if mask.is_floating_point() else scores.where(mask, -torch.inf)
        return scores.softmax(-1)

    @property
    def _groups(self) -> int:
        return self.key.shape[1]


class _NoteFusedCalls(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_FusedCall] = []

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is scaled_dot_product_attention:
            given = dict(zip(_SDPA_ARGUMENTS, args, strict=False)) | (kwargs or {})
            mask, is_causal = given.get("attn_mask"), given.get("is_causal", False)
            call = _FusedCall(given["query"], given["key"], mask, is_causal, given.get("scale"))
            self.calls.append(call)
        return func(*args, **kwargs or {})


@contextmanager
def watch_attention(module: nn.Module, hook: Callable[[Any], Any]) -> Iterator[None]:
    """During the block, show `hook` the module's pattern, or what it can be computed from."""
    mode, inside = _NoteFusedCalls(), ExitStack()

    def enter(*_: Any) -> None:
        inside.enter_context(mode)

    def leave(_module: nn.Module, _inputs: Any, output: Any) -> None:
        inside.close()
        weights = output[1] if isinstance(output, tuple) and len(output) > 1 else None
        if len(mode.calls) == 1:
            hook(mode.calls.pop())
        elif not mode.calls and isinstance(weights, Tensor) and weights.ndim == 4:
            hook(weights)
        else:
            raise InterpError(_HIDDEN)

    with inside, module.register_forward_pre_hook(enter), module.register_forward_hook(leave):
        yield


def keep_pattern(
    kept: list[Tensor], inputs: Mapping[str, Any], record: Tensor, attention: Tensor | _FusedCall
) -> Tensor | _FusedCall:
    """The hook that appends the recorded tokens' patterns to `kept`, as [token, head, key].

    However the batch is laid out, key `i` is token `i` of the recorded token's own prompt.
    """
    device = attention.device if isinstance(attention, Tensor) else attention.query.device
    length, record = inputs["input_ids"].shape[1], record.to(device)
    rows, columns = record // length, record % length
    if isinstance(attention, Tensor):
        weights = attention[rows, :, columns].float()
    else:
        weights = attention.weights(rows, columns, length)
    positions = inputs["position_ids"].to(device)[rows, columns, None]
    if inputs["attention_mask"].ndim == 4:
        # A mask of our own shows a token exactly the tokens of its prompt, in order.
        seen = inputs["attention_mask"].to(device)[rows, 0, columns] == 0
        places = seen.cumsum(1) - 1
    else:
        # The keys end with this pass's tokens. A sliding window may have dropped the first ones.
        places = torch.arange(length - weights.shape[-1], length, device=device)
        places = places - columns[:, None] + positions
        seen = (places >= 0) & (places <= positions)
    if places.shape[1] != weights.shape[-1]:
        raise InterpError(_HIDDEN)
    spare = int(positions.max()) + 1
    places = places.where(seen, spare)[:, None].expand_as(weights)
    aligned = weights.new_zeros(*weights.shape[:2], spare + 1).scatter_(2, places, weights)
    kept.append(aligned[..., :spare])
    return attention


def widened(values: Tensor, width: int) -> Tensor:
    """Give the last axis this width, by adding zeros to its end or cutting it short."""
    return values if values.shape[-1] == width else pad(values, (0, width - values.shape[-1]))


def same_width(parts: list[Tensor]) -> list[Tensor]:
    """Widen each part to match the widest. Patterns grow with the prompt, so they need this."""
    width = max(part.shape[-1] for part in parts)
    return [widened(part, width) for part in parts]
