"""Running the last few tokens of prompts (their suffix) many times, under different hooks.

A change to the suffix leaves the keys and values of the prefix before it as they are, so those are
computed once. The variants of a prompt's suffix then run side by side in one sequence, under a mask
that hides them from each other.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from transformers import DynamicCache

from interp.engine.hooks.backends import CACHE
from interp.engine.hooks.forward import NO_LOGITS
from interp.engine.inference.masks import additive_mask
from interp.engine.inference.padded_runner import left_padded
from interp.engine.inference.scheduling import BatchLimits, schedule
from interp.engine.inference.tree_batch import TreeBatch
from interp.engine.runtime import ModelRuntime
from interp.engine.types import Tokens
from interp.errors import InterpError
from interp.progress import track

SuffixHooks = Mapping[tuple[int, str], Callable[[Tensor], Tensor]]
"""Hooks by layer and site, where "heads" is also a site.

Each takes and returns a tensor of shape [row, variant, token, width].
"""

_TOKENS_FOR_EACH_ROW = 32
"""A batch has few enough rows that one pass can take this many tokens from each."""


@dataclass(frozen=True)
class SuffixBatch:
    """A batch of prompts whose last `length` tokens can be run again cheaply."""

    runtime: ModelRuntime
    rows: list[int]
    """The index of each of this batch's prompts in the list given to `prefill_prefixes`."""
    prompts: Sequence[Tokens]
    length: int
    prefixes: TreeBatch | None
    """The prefixes' keys and values. Without them, every variant runs its whole prompt."""

    def chunks(self, variants: int) -> Iterator[range]:
        """Split the indices of the variants into groups that each fit in one forward pass."""
        fitting = self.runtime.tokens_in_a_pass // (len(self.rows) * self.length)
        size = max(fitting, 1) if self.prefixes else 1
        return (range(at, min(at + size, variants)) for at in range(0, variants, size))

    def run(
        self, hooks: SuffixHooks, variants: int = 1, *, gradients: bool = False
    ) -> Float[Tensor, "row variant d_model"]:
        """Run the suffixes under `hooks`, and return the last block's output at the last token."""
        return self.run_all(hooks, variants, gradients=gradients)[:, :, -1]

    def run_all(
        self, hooks: SuffixHooks, variants: int = 1, *, gradients: bool = False
    ) -> Float[Tensor, "row variant token d_model"]:
        """Run the suffixes under `hooks`, and return the last block's output at every token."""
        last, outputs = (len(self.runtime.blocks) - 1, "resid_post"), []

        def keep(activation: Tensor) -> Tensor:
            outputs.append(hooks[last](activation) if last in hooks else activation)
            return outputs[0]

        flat = {
            place: partial(self._on_suffix, hook, variants)
            for place, hook in {**hooks, last: keep}.items()
        }
        inputs = (
            self._side_by_side(self.prefixes, variants)
            if self.prefixes
            else self._whole_prompts(variants)
        )
        device = self.runtime.device
        inputs = {k: v.to(device) if isinstance(v, Tensor) else v for k, v in inputs.items()}
        with self.runtime.native_hooks(gradients=gradients) as backend:
            backend.forward({**inputs, "logits_to_keep": NO_LOGITS}, flat)
            return outputs[0]

    def _on_suffix(self, hook: Callable[[Tensor], Tensor], variants: int, flat: Tensor) -> Tensor:
        shape = (len(self.rows), variants, self.length, -1)
        if self.prefixes:
            return hook(flat.reshape(shape)).to(flat.dtype).reshape(flat.shape)
        suffix = hook(flat[:, -self.length :].reshape(shape)).to(flat.dtype)
        return torch.cat([flat[:, : -self.length], suffix.flatten(0, 1)], dim=1)

    def _whole_prompts(self, variants: int) -> dict[str, Any]:
        repeated = [prompt for prompt in self.prompts for _ in range(variants)]
        return {**left_padded(repeated), "use_cache": False}

    def _side_by_side(self, prefixes: TreeBatch, variants: int) -> dict[str, Any]:
        suffixes = torch.tensor([list(prompt[-self.length :]) for prompt in self.prompts])
        width, rows = int(prefixes.lengths.max()), len(suffixes)
        earlier = torch.arange(width) >= (width - prefixes.lengths)[:, None]
        causal = torch.block_diag(*[torch.ones(self.length, self.length).tril()] * variants).bool()
        parts = [earlier[:, None].expand(-1, len(causal), -1), causal.expand(rows, -1, -1)]
        return {
            "input_ids": suffixes.repeat(1, variants),
            "position_ids": prefixes.lengths[:, None] + torch.arange(self.length).repeat(variants),
            "attention_mask": additive_mask(torch.cat(parts, dim=2)[:, None], self.runtime.dtype),
            CACHE: _ReadOnlyCache(prefixes),
            "use_cache": True,
        }


def prefill_prefixes(
    runtime: ModelRuntime, prompts: Sequence[Tokens], length: int = 1, *, label: str | None
) -> Iterator[SuffixBatch]:
    """Compute all but the last `length` tokens of each prompt, and yield the prompts in batches.

    `label` names the progress bar. Without one, no progress is shown.
    """
    if not 0 < length < (shortest := min(map(len, prompts))):
        raise InterpError(f"The shortest prompt has {shortest} tokens. Use 1 to {shortest - 1}.")
    keyed = {str(row): prompt for row, prompt in enumerate(prompts)}
    limits = BatchLimits(
        memory=runtime.batch_bytes,
        rows=runtime.tokens_in_a_pass // _TOKENS_FOR_EACH_ROW,
        tokens=32768,
        # A backward pass keeps a second copy.
        row_bytes=lambda key: 2 * len(keyed[key]) * runtime.key_value_bytes,
    )
    with track(label or "", len(prompts) if label else 0) as advance:
        for batch in schedule(keyed, runtime.capabilities, limits):
            batch_prompts, prefixes = [keyed[key] for key in batch.keys], None
            if batch.shares_prefixes:
                with runtime.running():
                    prefixes = runtime.runner(True, (), ()).prefill(
                        [p[:-length] for p in batch_prompts], 0
                    )
            assert prefixes is None or isinstance(prefixes, TreeBatch)
            yield SuffixBatch(runtime, list(map(int, batch.keys)), batch_prompts, length, prefixes)
            advance(len(batch_prompts))


class _ReadOnlyCache(DynamicCache):
    """A key-value cache that supplies the prefixes' keys and values, and stores no new ones."""

    def __init__(self, prefixes: TreeBatch) -> None:
        super().__init__()
        self._prefixes = prefixes

    def update(
        self, keys: Tensor, values: Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        old_keys, old_values = self._prefixes.states(layer_idx)
        return torch.cat([old_keys, keys], dim=2), torch.cat([old_values, values], dim=2)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return int(self._prefixes.lengths.max())
