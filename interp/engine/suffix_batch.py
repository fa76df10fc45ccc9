"""Running the last few tokens of prompts many times over, under different hooks.

A change to the tail leaves the earlier tokens' keys and values as they are, so those are computed
once. The variants of a row's tail then stand side by side in one sequence, hidden from each other.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from interp.engine.hooks.backends import CACHE
from interp.engine.inference.masks import additive_mask
from interp.engine.inference.padded_runner import left_padded
from interp.engine.inference.scheduling import BatchLimits, schedule
from interp.engine.inference.tree_runner import TreeBatch
from interp.engine.runtime import ModelRuntime
from interp.engine.types import Tokens
from interp.errors import InterpError
from interp.progress import track

TailHooks = Mapping[tuple[int, str], Callable[[Tensor], Tensor]]
"""By layer and site, or "heads". Each takes and returns [row, variant, token, width]."""

_ROWS = 32
_TOKENS_IN_A_PASS = 1024


@dataclass(frozen=True)
class SuffixBatch:
    runtime: ModelRuntime
    rows: list[int]
    """The places of this batch's prompts among all."""
    prompts: Sequence[Tokens]
    length: int
    read: TreeBatch | None
    """None where prefixes cannot be shared. Every variant then runs its whole prompt."""

    def chunks(self, variants: int) -> Iterator[range]:
        """The variants, in as many at a time as one pass should take."""
        size = max(_TOKENS_IN_A_PASS // (len(self.rows) * self.length), 1) if self.read else 1
        return (range(at, min(at + size, variants)) for at in range(0, variants, size))

    def run(self, hooks: TailHooks, variants: int = 1, *, gradients: bool = False) -> Tensor:
        """[row, variant, d_model]: the last block's output at the last token."""
        return self.run_all(hooks, variants, gradients=gradients)[:, :, -1]

    def run_all(self, hooks: TailHooks, variants: int = 1, *, gradients: bool = False) -> Tensor:
        """[row, variant, token, d_model]: the same at every token of the tail."""
        last, outputs = (len(self.runtime.blocks) - 1, "resid_post"), []

        def keep(activation: Tensor) -> Tensor:
            outputs.append(hooks[last](activation) if last in hooks else activation)
            return outputs[0]

        flat = {
            place: partial(self._on_tail, hook, variants)
            for place, hook in {**hooks, last: keep}.items()
        }
        inputs = self._side_by_side(self.read, variants) if self.read else self._whole(variants)
        device = self.runtime.device
        inputs = {k: v.to(device) if isinstance(v, Tensor) else v for k, v in inputs.items()}
        with self.runtime.native_hooks(gradients=gradients) as backend:
            backend.forward({**inputs, "logits_to_keep": torch.empty(0, dtype=torch.long)}, flat)
            return outputs[0]

    def _on_tail(self, hook: Callable[[Tensor], Tensor], variants: int, flat: Tensor) -> Tensor:
        shape = (len(self.rows), variants, self.length, -1)
        if self.read:
            return hook(flat.reshape(shape)).to(flat.dtype).reshape(flat.shape)
        tail = hook(flat[:, -self.length :].reshape(shape)).to(flat.dtype)
        return torch.cat([flat[:, : -self.length], tail.flatten(0, 1)], dim=1)

    def _whole(self, variants: int) -> dict[str, Any]:
        repeated = [prompt for prompt in self.prompts for _ in range(variants)]
        return {**left_padded(repeated), "use_cache": False}

    def _side_by_side(self, read: TreeBatch, variants: int) -> dict[str, Any]:
        tails = torch.tensor([list(prompt[-self.length :]) for prompt in self.prompts])
        width, rows = int(read.lengths.max()), len(tails)
        earlier = torch.arange(width) >= (width - read.lengths)[:, None]
        own = torch.block_diag(*[torch.ones(self.length, self.length).tril()] * variants).bool()
        parts = [earlier[:, None].expand(-1, len(own), -1), own.expand(rows, -1, -1)]
        return {
            "input_ids": tails.repeat(1, variants),
            "position_ids": read.lengths[:, None] + torch.arange(self.length).repeat(variants),
            "attention_mask": additive_mask(torch.cat(parts, dim=2)[:, None], self.runtime.dtype),
            CACHE: _Unchanging(read),
            "use_cache": True,
        }


def prefill_prefixes(
    runtime: ModelRuntime, prompts: Sequence[Tokens], length: int = 1, *, label: str | None
) -> Iterator[SuffixBatch]:
    """Batches that have read all but the last `length` tokens of each prompt.

    Without a `label`, the caller shows the progress.
    """
    if not 0 < length < (shortest := min(map(len, prompts))):
        raise InterpError(f"The shortest prompt has {shortest} tokens. Use 1 to {shortest - 1}.")
    keyed = {str(row): prompt for row, prompt in enumerate(prompts)}
    limits = BatchLimits(
        memory=runtime.batch_bytes,
        rows=_ROWS,
        tokens=32768,
        # A backward pass keeps a second copy.
        row_bytes=lambda key: 2 * len(keyed[key]) * runtime.key_value_bytes,
    )
    with track(label or "", len(prompts) if label else 0) as advance:
        for batch in schedule(keyed, runtime.capabilities, limits):
            own, read = [keyed[key] for key in batch.keys], None
            if batch.shares_prefixes:
                with runtime.running():
                    read = runtime.runner(True, (), ()).prefill([p[:-length] for p in own], 0)
            assert read is None or isinstance(read, TreeBatch)
            yield SuffixBatch(runtime, list(map(int, batch.keys)), own, length, read)
            advance(len(own))


class _Unchanging(DynamicCache):
    """Shows each layer the earlier tokens' keys and values, and keeps none of the tail's."""

    def __init__(self, read: TreeBatch) -> None:
        super().__init__()
        self._read = read

    def update(
        self, keys: Tensor, values: Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        old_keys, old_values = self._read.states(layer_idx)
        return torch.cat([old_keys, keys], dim=2), torch.cat([old_values, values], dim=2)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return int(self._read.lengths.max())
