"""The rewritten MLP neurons of a compiled intervention, one for each fault type.

A neuron's row of the gate matrix is a steep probe, so the neuron is silent until the probe passes
its threshold. Its column of the down matrix is the vector that begins the right reply. An open
neuron soon outweighs the rest of the residual stream, and the next norm rescales the sum, so its
effect levels off. No second neuron is needed to cap the first, which matters because rounding would
break such a cancellation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import one_hot

from interp.engine import Edit, Gate, Window
from interp.engine.hooks import GatedMlp, LowRank
from interp.steering.schema import MlpLayout, NeuronsLayout

SLOPE = 256.0
"""A gate row's output per unit of log-odds. So steep a slope makes SiLU's dip below 0 narrow."""


@dataclass(frozen=True, eq=False)
class GateProbes:
    """Linear probes without a bias, since the MLPs that hold them have none."""

    weights: Float[Tensor, "fault d_model"]
    one: Float[Tensor, " d_model"]
    """A direction that reads about 1 at every decision token, and so stands in for a bias."""

    def scores(self, decisions: Float[Tensor, "row d_model"]) -> Float[Tensor, "row fault"]:
        """Each probe's log-odds at these decision tokens."""
        return decisions @ self.weights.T / (decisions @ self.one)[:, None]

    def rows(self, thresholds: Sequence[float]) -> Float[Tensor, "fault d_model"]:
        """Directions that read above 0 wherever a probe's score is above its threshold."""
        return self.weights - torch.tensor(thresholds)[:, None] * self.one


@dataclass(frozen=True, eq=False)
class NeuronWeights:
    """Some neurons' rows of the gate and up matrices, and their columns of the down matrix."""

    gate: Float[Tensor, "neuron d_model"]
    up: Float[Tensor, "neuron d_model"]
    down: Float[Tensor, "neuron d_model"]


@dataclass(frozen=True, kw_only=True, eq=False)
class GateNeurons:
    """The neurons of one MLP that hold the gates, with their old and new weights."""

    layer: int
    mlp: GatedMlp
    indices: Sequence[int]
    """The neurons that are replaced, one for each fault."""
    original: NeuronWeights
    """Their weights before the change."""
    probes: GateProbes
    thresholds: Sequence[float]
    gain: float
    """What each up row reads at a decision token."""
    columns: Float[Tensor, "fault d_model"]
    """The new columns of the down matrix."""
    block_probes: GateProbes
    """Probes that give nearly the same scores from the block's output, for use under hooks."""
    block_vectors: Float[Tensor, "fault d_model"]
    """What an open neuron adds to the block's output."""
    window: Window

    @property
    def weights(self) -> NeuronWeights:
        """The new weights. They are rounded to bf16, so a checkpoint holds what was scored."""
        gate = SLOPE * self.probes.rows(self.thresholds)
        up = (self.gain * self.probes.one).expand_as(gate)
        return NeuronWeights(*(part.bfloat16().float() for part in (gate, up, self.columns)))

    def at(self, thresholds: Sequence[float]) -> Self:
        """The same neurons with other thresholds."""
        return replace(self, thresholds=list(thresholds))

    def opens(self, mlp_in: Float[Tensor, "token d_model"]) -> Bool[Tensor, "token fault"]:
        """Whether each gate opens on each of these inputs to the MLP."""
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
        """Edits that approximate the neurons, for runners that can hook only a block's output."""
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
