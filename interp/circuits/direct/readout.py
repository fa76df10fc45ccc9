"""`Readout`: a target as a linear function of the parts of each prompt's final residual stream."""

from dataclasses import dataclass
from typing import Self

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from interp.circuits.direct.frozen_norm import FrozenNorm
from interp.circuits.prompt_targets import RANDOM_DRAWS, PromptTargets
from interp.circuits.target import Target


@dataclass(frozen=True)
class Readout:
    """The final norm, unembedding and soft cap, held as they were for each prompt.

    Reading 0 is the target, and the other readings are the random draws of the control.
    """

    directions: Float[Tensor, "prompt reading d_model"]
    bias: Float[Tensor, "prompt reading"]
    """What the biases of the final norm and the unembedding add."""
    pooling: Float[Tensor, "prompt reading"] | None
    """How far a log-sum-exp lies above the weighted mean of its logits, if it has several."""
    value: Float[Tensor, " prompt"]
    """The target's true value."""

    @classmethod
    def of(
        cls, targets: PromptTargets, rows: range, final: Float[Tensor, "prompt d_model"]
    ) -> Self:
        """The readout of these rows of the prompts, whose last block gave `final`."""
        final = final.to(targets.unembed.weight)
        norm = FrozenNorm.of(targets.unembed.norm, final[0])
        terms = [
            _linearise(norm, targets, targets.each[row], stream)
            for row, stream in zip(rows, final, strict=True)
        ]
        directions, bias, gap, value = (torch.stack(t).cpu() for t in zip(*terms, strict=True))
        pools = any(max(len(t.tokens), len(t.against)) > 1 for t in targets.each)
        pooling = pad(gap[:, None], (0, RANDOM_DRAWS)) if pools else None
        return cls(directions, bias, pooling, value)

    def __call__(
        self, parts: Float[Tensor, "prompt *part d_model"]
    ) -> Float[Tensor, "prompt *part reading"]:
        """What each part of the stream adds to each reading."""
        return einsum(
            parts, self.directions, "prompt ... d, prompt reading d -> prompt ... reading"
        )


def _linearise(
    norm: FrozenNorm, targets: PromptTargets, target: Target, stream: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """One prompt's row of each field of a `Readout`.

    A soft cap shrinks every part of a logit by the factor by which it shrinks the whole. Among
    several tokens on one side of the target, each counts by its share of their probability.
    """
    unembed, count = targets.unembed, len(target.ids)
    ids = torch.cat([target.ids, targets.random_ids])
    rows = unembed.scale * unembed.weight[ids]
    bias = rows @ norm.bias + (0 if unembed.bias is None else unembed.scale * unembed.bias[ids])
    directions = norm.pull_back(rows, stream)
    logits = unembed.of_tokens(stream, ids)
    squeeze = torch.ones_like(logits)
    if unembed.soft_cap:
        uncapped = (directions @ stream + bias) / unembed.soft_cap
        squeeze = torch.where(uncapped == 0, 1, uncapped.tanh() / uncapped)
    raised, lowered = logits[:count].split([len(target.tokens), len(target.against)])
    shares = torch.cat([raised.softmax(0), -lowered.softmax(0)])
    draws = targets.random_values(torch.eye(len(targets.random_ids), device=stream.device)).T
    mix = torch.block_diag(shares[None], draws) * squeeze
    value = target.from_logits(logits[:count])
    return mix @ directions, mix @ bias, value - shares @ logits[:count], value
