"""The terms whose sum is the final residual stream, and what each adds to a `Readout`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from interp.circuits.direct.readout import Readout
from interp.circuits.direct.schema import ComponentKind
from interp.circuits.heads import layers_with
from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.hooks import Site

_STREAM_SITES: list[Site] = ["resid_pre", "attn_out", "mlp_out", "resid_post"]


@dataclass(frozen=True)
class Part:
    """A component of the model."""

    kind: ComponentKind
    layer: int | None = None
    head: int | None = None

    @property
    def name(self) -> str:
        """Such as "head 3.1", "MLP 3" or "biases"."""
        place = ".".join(str(index) for index in (self.layer, self.head) if index is not None)
        return f"{'MLP' if self.kind == 'mlp' else self.kind} {place}".strip()


@dataclass(frozen=True)
class PartOutputs:
    """What every part wrote at the last token of some prompts. It stays in the cache until read."""

    model: Model
    stream: Activations
    heads: Activations
    head_layers: list[int]
    """The layers that `heads` holds. In the others, attention counts as one part."""

    @classmethod
    def record(cls, model: Model, tokens: Sequence[list[int]]) -> Self:
        layers = layers_with(model, "head_out")
        if len(layers) == model.n_layers:
            both = model.record(tokens, [*_STREAM_SITES, "head_out"])
            return cls(model, both, both, layers)
        stream = model.record(tokens, _STREAM_SITES)
        heads = model.record(tokens, ["head_out"], layers=layers) if layers else stream
        return cls(model, stream, heads, layers)

    @property
    def final(self) -> Float[Tensor, "prompt d_model"]:
        """The last block's output."""
        return self.stream.layer("resid_post", -1)

    def select(self, rows: Sequence[int]) -> Self:
        return replace(self, stream=self.stream.select(rows), heads=self.heads.select(rows))

    def read(self, readout: Readout) -> Iterator[tuple[Part, Float[Tensor, "prompt reading"]]]:
        """Each part with its readings, in the order in which the model runs them."""
        runtime, stream, blocks = self.model.runtime, self.stream, self.model.runtime.blocks
        # A block that scales the whole stream at its end scales all that was written before, too.
        scales = [
            prod(block.output_scale for block in blocks[at:]) for at in range(len(blocks) + 1)
        ]
        before = scales[0] * readout(stream.layer("resid_pre", 0))
        yield Part("embedding"), before
        biases, rounding = readout.bias, torch.zeros_like(before)
        for layer, (block, scale) in enumerate(zip(blocks, scales, strict=False)):
            attention, mlp = (
                scale * readout(stream.layer(s, layer)) for s in ("attn_out", "mlp_out")
            )
            if layer in self.head_layers:
                each = scale * readout(self.heads.layer("head_out", self.head_layers.index(layer)))
                yield from ((Part("head", layer, at), row) for at, row in enumerate(each.unbind(1)))
                if runtime.head_projection(layer).bias is None:
                    rounding = rounding + attention - each.sum(1)
                else:
                    biases = biases + attention - each.sum(1)
            else:
                yield Part("attention", layer), attention
            yield Part("mlp", layer), mlp
            after = scales[layer + 1] * readout(stream.layer("resid_post", layer))
            if block.per_layer:
                yield Part("embedding", layer), after - before - attention - mlp
            else:
                rounding = rounding + after - before - attention - mlp
            before = after
        yield Part("biases"), biases
        if readout.pooling is not None:
            yield Part("pooling"), readout.pooling
        if runtime.dtype != torch.float32:
            yield Part("rounding"), rounding
