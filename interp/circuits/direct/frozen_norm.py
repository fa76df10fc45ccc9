"""The final norm as a linear map, which it is once its divisor is held at the value that it had."""

from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor, nn

_FAR_ABOVE_EPSILON = 1e4


@dataclass(frozen=True)
class FrozenNorm:
    """A norm in the form `gain * centred(x) / divisor(x) + bias`.

    The terms are measured by running the module, because families store them differently. Gemma's
    weight, for example, is one less than its gain.
    """

    module: nn.Module
    gain: Float[Tensor, " d_model"]
    bias: Float[Tensor, " d_model"]
    centres: bool
    """Whether the mean is subtracted first, as in LayerNorm but not in RMSNorm."""

    @classmethod
    def of(cls, module: nn.Module, like: Float[Tensor, " d_model"]) -> Self:
        """Measure a norm whose inputs have the width and device of `like`."""
        ones = torch.ones_like(like)
        bias = module(0 * ones)
        signs = (-ones).cumprod(0)
        unit = (signs - signs.mean()) / signs.std(correction=0)
        gain = (module(_FAR_ABOVE_EPSILON * unit) - bias) / unit
        centres = (module(ones) - bias).norm() < gain.norm() / 2
        return cls(module, gain, bias, bool(centres))

    def pull_back(
        self, directions: Float[Tensor, "token d_model"], stream: Float[Tensor, " d_model"]
    ) -> Float[Tensor, "token d_model"]:
        """Directions that read from any part of `stream` what `directions` read after the norm."""
        undivided = self.gain * self._centred(stream)
        size = undivided.norm().clamp(min=torch.finfo(stream.dtype).tiny)
        return (
            self._centred(directions * self.gain) * (self.module(stream) - self.bias).norm() / size
        )

    def _centred(self, vectors: Tensor) -> Tensor:
        return vectors - vectors.mean(-1, keepdim=True) if self.centres else vectors
