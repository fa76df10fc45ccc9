"""One rewritten neuron for each fault.

A neuron's gate row is a steep probe, so the neuron is silent until the probe passes its threshold.
Its down column is the vector that begins the right reply. An open neuron soon outweighs the rest of
the stream, and the next norm rescales it, so the effect levels off with no second neuron to cancel
the first. Such a cancellation is what rounding would break.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from interp.engine import Edit, Gate, Window
from interp.engine.hooks import GatedMlp, LowRank
from interp.steering.schema import MlpLayout, NeuronsLayout

SLOPE = 256.0
"""Of a gate row, per unit of log-odds. It leaves SiLU's or GELU's dip below 0 very narrow."""


@dataclass(frozen=True, eq=False)
class GateProbes:
    """Linear probes without a bias, which these layers lack."""

    weights: Tensor
    """[fault, d_model]"""
    one: Tensor
    """[d_model]: reads about 1 at every decision token, and so stands in for a bias."""

    def scores(self, decisions: Tensor) -> Tensor:
        """[row, fault], in log-odds."""
        return decisions @ self.weights.T / (decisions @ self.one)[:, None]

    def rows(self, thresholds: Sequence[float]) -> Tensor:
        """[fault, d_model]: each reads above 0 where its score is above its threshold."""
        return self.weights - torch.tensor(thresholds)[:, None] * self.one


@dataclass(frozen=True, eq=False)
class NeuronWeights:
    """Each is [neuron, d_model]: rows of the gate and up matrices, and columns of the down one."""

    gate: Tensor
    up: Tensor
    down: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class GateNeurons:
    layer: int
    mlp: GatedMlp
    indices: Sequence[int]
    """The neurons that are replaced, one for each fault."""
    original: NeuronWeights
    probes: GateProbes
    thresholds: Sequence[float]
    gain: float
    """What each up row reads at a decision token."""
    columns: Tensor
    block_probes: GateProbes
    """The same scores, as nearly as the block's output gives them."""
    block_vectors: Tensor
    """What an open neuron adds to the block's output."""
    window: Window

    @property
    def weights(self) -> NeuronWeights:
        """Already rounded to bf16, so that a checkpoint holds exactly what was scored."""
        gate = SLOPE * self.probes.rows(self.thresholds)
        up = (self.gain * self.probes.one).expand_as(gate)
        return NeuronWeights(*(part.bfloat16().float() for part in (gate, up, self.columns)))

    def at(self, thresholds: Sequence[float]) -> Self:
        return replace(self, thresholds=list(thresholds))

    def opens(self, mlp_in: Tensor) -> Tensor:
        """[token, fault]"""
        return mlp_in @ self.weights.gate.T > 0

    def low_rank(self, mlp: GatedMlp | None = None) -> list[LowRank]:
        """The change as a LoRA. `mlp` is for a network that has the same MLP at another path."""
        mlp, new, old = mlp or self.mlp, self.weights, self.original
        indices = torch.tensor(self.indices)
        rows = one_hot(indices, mlp.neurons).float()
        down = LowRank(mlp.down, rows, (new.down - old.down).T)
        if not mlp.up_offset:
            gate = LowRank(mlp.gate, new.gate - old.gate, rows.T)
            return [gate, LowRank(mlp.up, new.up - old.up, rows.T), down]
        both = one_hot(torch.cat([indices, indices + mlp.up_offset]), 2 * mlp.neurons).float()
        return [LowRank(mlp.gate, torch.cat([new.gate - old.gate, new.up - old.up]), both.T), down]

    def edits(self) -> list[Edit]:
        """The fix for runners that can hook only a block's output."""
        rows = self.block_probes.rows(self.thresholds)
        return [
            Edit(
                layer=self.layer,
                vector=vector,
                window=self.window,
                gate=Gate(layer=self.layer, weight=row, bias=0.0),
            )
            for row, vector in zip(rows, self.block_vectors, strict=True)
        ]

    def pack(self) -> tuple[NeuronsLayout, dict[str, Tensor]]:
        mlp = self.mlp
        layout: NeuronsLayout = {
            "layer": self.layer,
            "mlp": MlpLayout(
                path=mlp.path, gate=mlp.gate, up=mlp.up, down=mlp.down, neurons=mlp.neurons
            ),
            "indices": list(self.indices),
            "thresholds": list(self.thresholds),
            "gain": self.gain,
            "endings": list(map(list, self.window.endings)),
        }
        tensors = {"columns": self.columns, "block_vectors": self.block_vectors}
        for name in ("original", "probes", "block_probes"):
            tensors |= {f"{name}/{key}": part for key, part in vars(getattr(self, name)).items()}
        return layout, tensors

    @classmethod
    def unpack(cls, layout: NeuronsLayout, tensors: Mapping[str, Tensor], width: int) -> Self:
        mlp, indices = GatedMlp(**layout["mlp"]), layout["indices"]
        for name, tensor in tensors.items():
            if tensor.shape != ((width,) if name.endswith("/one") else (len(indices), width)):
                raise ValueError(f"the neurons' {name} has the shape {tuple(tensor.shape)}")
        if len(layout["thresholds"]) != len(indices) or not set(indices) <= {*range(mlp.neurons)}:
            raise ValueError("the neurons do not match their thresholds or their MLP")
        return cls(
            layer=layout["layer"],
            mlp=mlp,
            indices=indices,
            original=NeuronWeights(*(tensors[f"original/{key}"] for key in ("gate", "up", "down"))),
            probes=GateProbes(tensors["probes/weights"], tensors["probes/one"]),
            thresholds=list(map(float, layout["thresholds"])),
            gain=float(layout["gain"]),
            columns=tensors["columns"],
            block_probes=GateProbes(tensors["block_probes/weights"], tensors["block_probes/one"]),
            block_vectors=tensors["block_vectors"],
            window=Window(1, tuple(map(tuple, layout["endings"]))),
        )
