"""Which layers can hold a gate, and which of a layer's neurons it replaces."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import torch
from torch import Tensor
from torch.nn.functional import gelu, one_hot, silu

from interp.engine.hooks import GatedMlp
from interp.engine.runtime import ModelRuntime
from interp.steering.compiled.neurons import NeuronWeights

_DEEPEST = 0.85
"""The share of the layers in which a gate may lie. The rest carry its vector to later tokens."""
_TOLERANCE = 0.05
_TOKENS_AT_A_TIME = 2048


def candidate_layers(runtime: ModelRuntime) -> list[int]:
    """The layers with a gated MLP in the usual range of depth, or at any depth if it has none."""
    depth = len(runtime.blocks)
    usable = [
        layer
        for layer, block in enumerate(runtime.blocks)
        if block.gated_mlp and MlpView(runtime, block.gated_mlp).is_gated()
    ]
    usual = range(depth // 2, min(ceil(_DEEPEST * depth), depth - 1))
    return [layer for layer in usable if layer in usual] or usable


@dataclass(frozen=True)
class MlpView:
    """A gated MLP whose weights are read by running it, so that any adapter on it counts too."""

    runtime: ModelRuntime
    mlp: GatedMlp

    def is_gated(self) -> bool:
        """Whether it really computes act(gate) * up, with SiLU or GELU as the activation."""
        generator = torch.Generator().manual_seed(0)
        inputs = torch.randn(8, self.runtime.config.hidden_size, generator=generator)
        gate, up = self._projections(inputs)
        actual = self._activations(inputs)
        errors = [(act(gate) * up - actual).norm() / actual.norm() for act in (silu, gelu)]
        return bool(min(errors) < _TOLERANCE)

    def idle_neurons(self, texts: Sequence[Tensor], count: int) -> tuple[list[int], float]:
        """The neurons that write least on these inputs, and their share of all that is written."""
        power = torch.zeros(self.mlp.neurons)
        for tokens in texts:
            for chunk in tokens.split(_TOKENS_AT_A_TIME):
                power += self._activations(chunk).square().sum(0) / len(tokens)
        power *= self.column_norms().square()
        least = power.topk(count, largest=False)
        return least.indices.tolist(), float(least.values.sum() / power.sum())

    def column_norms(self) -> Tensor:
        neurons = torch.arange(self.mlp.neurons).split(_TOKENS_AT_A_TIME)
        return torch.cat([self._columns(chunk).norm(dim=1) for chunk in neurons])

    def output(self, inputs: Tensor) -> Tensor:
        return self.run(self.mlp.path, inputs)

    def weights(self, neurons: Sequence[int]) -> NeuronWeights:
        width, chosen = self.runtime.config.hidden_size, torch.tensor(neurons)
        both = self._projections(torch.cat([torch.eye(width), torch.zeros(1, width)]))
        gate, up = ((part[:-1] - part[-1])[:, chosen].T for part in both)
        return NeuronWeights(gate, up, self._columns(chosen))

    def run(self, path: str, inputs: Tensor) -> Tensor:
        module = self.runtime.module(path)
        device = next(module.parameters()).device
        with self.runtime.native_hooks():
            return module(inputs.to(device, self.runtime.dtype)[None])[0].float().cpu()

    def _projections(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = (self.run(path, inputs) for path in (self.mlp.gate, self.mlp.up))
        return gate[:, : self.mlp.neurons], up[:, self.mlp.up_offset :]

    def _columns(self, neurons: Tensor) -> Tensor:
        inputs = one_hot(neurons, self.mlp.neurons).float()
        return self.run(self.mlp.down, inputs) - self.run(self.mlp.down, 0 * inputs[:1])

    def _activations(self, inputs: Tensor) -> Tensor:
        seen: list[Tensor] = []
        down = self.runtime.module(self.mlp.down)
        with down.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
            self.output(inputs)
        return seen[0].reshape(len(inputs), -1).float().cpu()
