"""Recorded activations, read back a layer at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

import torch
from torch import Tensor

from interp.engine.hooks.architecture import Site
from interp.errors import InterpError
from interp.storage.shards import TensorStore


@dataclass(frozen=True)
class Activations:
    """A view into the cache. It holds no model, and no more than the layer being read."""

    stores: Mapping[Site, TensorStore]
    keys: Sequence[str]
    layers: int
    identity: str
    """Stands for the model that made them."""

    def lengths(self) -> list[int]:
        """The tokens recorded for each prompt: 0 where its reply has no such position."""
        return [len(row) for row in next(iter(self.stores.values())).read(self.keys, "0")]

    def layer(self, site: Site, layer: int) -> Tensor:
        """[token, d_model] in fp32, prompt after prompt."""
        if site not in self.stores:
            raise InterpError(
                f"The site {site!r} was not recorded. Use {', '.join(self.stores)}, or record "
                "again with other sites."
            )
        if not (isinstance(layer, Integral) and -self.layers <= int(layer) < self.layers):
            raise InterpError(
                f"There is no layer {layer!r}. Use 0 to {self.layers - 1}, or -1 to "
                f"-{self.layers} to count from the end."
            )
        return torch.cat(self.stores[site].read(self.keys, str(int(layer) % self.layers))).float()

    def stack(self, site: Site) -> Tensor:
        """[token, layer, d_model] in fp32."""
        first = self.layer(site, 0)
        stack = first.new_empty(len(first), self.layers, first.shape[1])
        for layer in range(self.layers):
            stack[:, layer] = self.layer(site, layer) if layer else first
        return stack

    def select(self, prompts: Sequence[int]) -> Self:
        return replace(self, keys=[self.keys[index] for index in prompts])
