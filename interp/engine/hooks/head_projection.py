"""Turning the values of attention heads into what each head adds to the residual stream."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from einops import einsum, rearrange
from jaxtyping import Float
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from interp.engine.hooks.architecture import Block

# An input so large that a norm's epsilon and a layer's bias vanish beside it.
_LARGE = 1024.0


@dataclass(frozen=True)
class HeadProjection:
    """The linear map from one layer's head values to the residual stream.

    Where a norm follows attention, it divides all the heads by one number for each token. `scaled`
    applies that number to the values, which leaves a map that is linear.
    """

    weight: Float[Tensor, "d_model d_heads"]
    bias: Tensor | None
    n_heads: int
    gain: Float[Tensor, " d_model"]
    """The block's residual multiplier, times the weights of any norm that follows attention."""
    norm: nn.Module | None

    @classmethod
    @torch.no_grad()
    def of(cls, network: Any, block: Block) -> Self:
        """Find the projection of a block that has attention heads."""
        assert block.heads
        assert block.attention
        weight, bias = _as_matrix(_module(network, block.heads), block.d_heads, network.dtype)
        gain, norm = torch.ones(len(weight), device=weight.device), None
        if not block.heads.startswith(f"{block.attention}."):
            norm = copy.deepcopy(_module(network, block.attention)).float()
            gain = norm(_LARGE * gain)
        return cls(weight, bias, block.n_heads, block.multiplier * gain, norm)

    @torch.no_grad()
    def scaled(self, values: Float[Tensor, "token d_heads"]) -> Float[Tensor, "token d_heads"]:
        """Multiply each token's values by the factor that the norm applies to their sum."""
        if self.norm is None:
            return values
        return (values * self._norm_factor(values).to(values.device)).to(values.dtype)

    def __call__(
        self, scaled: Float[Tensor, "token d_heads"]
    ) -> Float[Tensor, "token head d_model"]:
        """What each head adds to the residual stream, in fp32 on the CPU."""
        by_head = "n (head d) -> n head d"
        outputs = einsum(
            rearrange(self._fitted(scaled), by_head, head=self.n_heads),
            rearrange(self.weight.float(), by_head, head=self.n_heads),
            "token head d, d_model head d -> token head d_model",
        )
        return outputs.mul_(self.gain).cpu()

    @torch.no_grad()
    def attention_output(
        self, values: Float[Tensor, "token d_heads"]
    ) -> Float[Tensor, "token d_model"]:
        """The sum of the heads and the bias, which should be the site attn_out."""
        total = self(self.scaled(values.float())).sum(1)
        if self.bias is None:
            return total
        factor = 1.0 if self.norm is None else self._norm_factor(values)
        return total + (factor * self.gain * self.bias).cpu()

    def copied(self) -> Self:
        """A copy on the CPU, which later changes to the network do not affect."""
        return replace(
            self,
            weight=self.weight.to("cpu", copy=True),
            bias=None if self.bias is None else self.bias.to("cpu", copy=True),
            gain=self.gain.cpu(),
            norm=self.norm and copy.deepcopy(self.norm).cpu(),
        )

    def _norm_factor(self, values: Tensor) -> Float[Tensor, "token 1"]:
        assert self.norm
        bias = None if self.bias is None else self.bias.float()
        merged = nn.functional.linear(self._fitted(values), self.weight.float(), bias)
        unscaled = merged * self.norm(torch.full_like(self.gain, _LARGE))
        factor = self.norm(merged).norm(dim=-1) / unscaled.norm(dim=-1).clamp(min=1e-30)
        return factor[:, None]

    def _fitted(self, values: Tensor) -> Tensor:
        """The values in fp32, without the zeros that made them as wide as another layer's."""
        return values[:, : self.weight.shape[1]].to(self.weight.device, torch.float32)


def _module(network: Any, path: str) -> Any:
    module = network.get_submodule(path)
    # TransformerLens keeps the module that it wraps under this name.
    return getattr(module, "original_component", module)


def _as_matrix(module: Any, width: int, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
    """The weight and bias of a linear module, with any adapter or quantisation applied."""
    if type(module) in (nn.Linear, Conv1D) and not module._forward_hooks:
        weight = module.weight.T if isinstance(module, Conv1D) else module.weight
        return weight.detach(), None if module.bias is None else module.bias.detach()
    device = next(module.parameters()).device
    # Row 0 is all zeros, and the others are the basis vectors.
    basis = torch.eye(width + 1, dtype=dtype, device=device)[:, 1:] * _LARGE
    outputs = module(basis[None])[0].float()
    return ((outputs[1:] - outputs[0]) / _LARGE).T.to(dtype), outputs[0].clone()
