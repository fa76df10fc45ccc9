"""Running prompts as plain left-padded batches, where sharing prefixes would not be exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from interp.engine.hooks.backends import CACHE
from interp.engine.hooks.edits import Editor, has_function
from interp.engine.hooks.forward import HookedForward, Recorded
from interp.engine.types import Tokens


@dataclass(frozen=True)
class PaddedRunner:
    """A runner that pads prompts on the left, and lets the network build its masks and cache.

    It has the same methods as `TreeRunner`.
    """

    forward: HookedForward
    rope_limit: int | None = None
    """The length past which RoPE depends on the longest row."""
    padding: int = 0
    """The id of the token to pad with."""

    def record(self, prompts: Sequence[Tokens], spans: Sequence[Sequence[int]]) -> list[Recorded]:
        inputs = self._inputs(prompts)
        width = inputs["input_ids"].shape[1]
        places = [
            (row + 1) * width - len(prompt) + position
            for row, (prompt, span) in enumerate(zip(prompts, spans, strict=True))
            for position in span
        ]
        _, recorded = self.forward({**inputs, "use_cache": False}, record=torch.tensor(places))
        self.forward.advance(sum(map(len, prompts)))
        rows = {site: values.split(list(map(len, spans))) for site, values in recorded.items()}
        return [{site: rows[site][row] for site in rows} for row in range(len(prompts))]

    def prefill(self, prompts: Sequence[Tokens], steps: int) -> "PaddedBatch":
        inputs = self._inputs(prompts)
        cache = None
        # Past the limit, the whole prompt is read in the first step, under one set of frequencies.
        past_limit = self.rope_limit and len(prompts[0]) >= self.rope_limit
        # A user's function, too, is given the whole prompt at once.
        if any(prompts) and not (past_limit or has_function(self.forward.edits)):
            cache = self.forward({**inputs, "use_cache": True})[0][CACHE]
        self.forward.advance(sum(map(len, prompts)))
        return PaddedBatch(self, cache, inputs["input_ids"], inputs["attention_mask"])

    def _inputs(self, prompts: Sequence[Tokens]) -> dict[str, Tensor]:
        if self.rope_limit:
            # Dynamic RoPE remembers the longest input so far, until it sees a short one.
            self.forward({"input_ids": torch.zeros(1, 1, dtype=torch.long), "use_cache": False})
        return left_padded(prompts, self.padding)


def left_padded(prompts: Sequence[Tokens], padding: int = 0) -> dict[str, Tensor]:
    """The network's inputs for a batch of prompts padded on the left."""
    width = max(map(len, prompts))
    rows = [[padding] * (width - len(prompt)) + list(prompt) for prompt in prompts]
    ids = torch.tensor(rows, dtype=torch.long)
    mask = (torch.arange(width) >= torch.tensor([[width - len(p)] for p in prompts])).long()
    return {"input_ids": ids, "attention_mask": mask, "position_ids": _positions(mask)}


class PaddedBatch:
    """Left-padded rows that decode together. It steps in the same way as `TreeBatch`."""

    def __init__(self, runner: PaddedRunner, cache: Any, ids: Tensor, mask: Tensor) -> None:
        self._runner, self._cache, self._ids, self._mask = runner, cache, ids, mask

    def step(self, tokens: Tensor, editor: Editor | None = None) -> tuple[Tensor, Recorded]:
        if self._ids.shape[1] == self._runner.rope_limit:
            # Long RoPE changes its frequencies here, which makes every cached key stale.
            self._cache = None
        self._ids = torch.cat([self._ids, tokens[:, None]], dim=1)
        self._mask = torch.cat([self._mask, torch.ones_like(tokens[:, None])], dim=1)
        unread = self._ids.shape[1] if self._cache is None else 1
        inputs = {
            "input_ids": self._ids[:, -unread:],
            "position_ids": _positions(self._mask)[:, -unread:],
            "attention_mask": self._mask,
            CACHE: self._cache,
            "use_cache": True,
        }
        newest = torch.arange(1, len(tokens) + 1) * unread - 1
        output, recorded = self._runner.forward(inputs, record=newest, logits=1, editor=editor)
        self._cache = output[CACHE]
        return output.logits[:, -1], recorded

    def keep(self, rows: Tensor) -> None:
        self._ids, self._mask = self._ids[rows], self._mask[rows]
        self._cache.reorder_cache(rows.to(self._runner.forward.device))


def _positions(mask: Tensor) -> Tensor:
    return (mask.cumsum(1) - 1).clamp(min=0)
