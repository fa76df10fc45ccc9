"""The inputs of a decoding step, built on the device from one small upload."""

from typing import Any, TypeAlias

import torch
from jaxtyping import Int
from torch import Tensor

from interp.engine.hooks.backends import CACHE
from interp.engine.inference.masks import additive_mask

StepLayout: TypeAlias = Int[Tensor, "4 row token"]
"""For each new token: its id, its position, its row's first slot in the cache, and its own slot."""


def step_inputs(layout: StepLayout, slots: int, cache: Any, dtype: torch.dtype) -> dict[str, Any]:
    """The network's inputs, for attention over the first `slots` slots of the cache."""
    tokens, positions, starts, places = layout
    keys = torch.arange(slots, device=layout.device)
    visible = (starts[..., None] <= keys) & (keys <= places[..., None])
    return {
        "input_ids": tokens,
        "position_ids": positions,
        "attention_mask": additive_mask(visible[:, None], dtype),
        CACHE: cache,
        "use_cache": True,
    }
