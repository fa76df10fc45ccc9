"""Running prompts as plain left-padded batches, where sharing prefixes would not be exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from interp.engine.sites import Pass, Recorded
from interp.engine.trie import Tokens


@dataclass(frozen=True)
class PaddedRunner:
    """Leaves the masks and the key-value cache to the network. The interface is `TreeRunner`'s."""

    run: Pass
    resets_rope: bool = False

    def record(self, prompts: Sequence[Tokens], spans: Sequence[range]) -> list[Recorded]:
        inputs = self._inputs(prompts)
        width = inputs["input_ids"].shape[1]
        places = [
            (row + 1) * width - len(prompt) + position
            for row, (prompt, span) in enumerate(zip(prompts, spans, strict=True))
            for position in span
        ]
        _, recorded = self.run({**inputs, "use_cache": False}, record=torch.tensor(places))
        rows = {site: values.split(list(map(len, spans))) for site, values in recorded.items()}
        return [{site: rows[site][row] for site in rows} for row in range(len(prompts))]

    def prefill(self, prompts: Sequence[Tokens], steps: int) -> "PaddedBatch":
        inputs = self._inputs(prompts)
        cache = None
        if any(prompts):
            cache = self.run({**inputs, "use_cache": True})[0].past_key_values
        return PaddedBatch(self.run, cache, inputs["attention_mask"])

    def _inputs(self, prompts: Sequence[Tokens]) -> dict[str, Tensor]:
        if self.resets_rope:
            # Dynamic RoPE remembers the longest input so far, until it sees a short one.
            self.run({"input_ids": torch.zeros(1, 1, dtype=torch.long), "use_cache": False})
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(p)) + list(p) for p in prompts], dtype=torch.long)
        mask = (torch.arange(width) >= torch.tensor([[width - len(p)] for p in prompts])).long()
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        return {"input_ids": ids, "attention_mask": mask, "position_ids": positions}


class PaddedBatch:
    def __init__(self, run: Pass, cache: Any, mask: Tensor) -> None:
        self._run, self._cache, self._mask = run, cache, mask

    def step(self, tokens: Tensor) -> tuple[Tensor, Recorded]:
        positions = self._mask.sum(1, keepdim=True)
        self._mask = torch.cat([self._mask, torch.ones_like(positions)], dim=1)
        inputs = {
            "input_ids": tokens[:, None],
            "position_ids": positions,
            "attention_mask": self._mask,
            "past_key_values": self._cache,
            "use_cache": True,
        }
        output, recorded = self._run(inputs, record=torch.arange(len(tokens)), logits=True)
        self._cache = output.past_key_values
        return output.logits[:, -1], recorded

    def keep(self, rows: Tensor) -> None:
        self._mask = self._mask[rows]
        self._cache.reorder_cache(rows.to(self._run.device))
