"""A LoRA that is applied with a hook, so that the weights stay as they are."""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Float
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from interp.engine.hooks.tokenwise import TokenwiseHook


@dataclass(frozen=True, eq=False)
class LowRank:
    """A LoRA on one linear module. It adds `input @ down.T @ up.T` to the module's output."""

    module: str
    down: Float[Tensor, "rank d_in"]
    up: Float[Tensor, "d_model rank"]

    def attach(self, module: nn.Module) -> RemovableHandle:
        """Hook the module. The factors are copied to its device once, unless they are there."""
        device = next(module.parameters()).device
        down, up = self.down.to(device), self.up.to(device)

        def add(_module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            return output + (inputs[0].float() @ down.T @ up.T).to(output.dtype)

        return module.register_forward_hook(TokenwiseHook(add))
