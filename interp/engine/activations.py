"""Recorded activations, read back a layer at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine.hooks.architecture import Site
from interp.errors import InterpError
from interp.storage.shards import TensorStore


@dataclass(frozen=True)
class Activations:
    """The activations that `Model.record` stored for a list of prompts.

    It refers to the cache and reads one layer at a time, so it takes little memory and stays usable
    after the model has been freed.
    """

    stores: Mapping[Site, TensorStore]
    keys: Sequence[str]
    """The cache key of each prompt."""
    layers: int
    """The number of layers that were recorded."""
    identity: str
    """A hash of the model and the edits that produced the activations."""

    def lengths(self) -> list[int]:
        """The number of tokens recorded for each prompt, which is 0 if it lacks the position."""
        return [len(row) for row in next(iter(self.stores.values())).read(self.keys, "0")]

    def layer(self, site: Site, layer: int) -> Float[Tensor, "token d_model"]:
        """Read one layer of one site.

        Args:
            site: One of the sites that were recorded.
            layer: The index of the layer. A negative index counts from the end.

        Returns:
            The recorded tokens of every prompt, one prompt after another, in fp32.

        Raises:
            InterpError: If the site was not recorded or the layer does not exist.

        Example:
            ```python
            final = model.record(items).layer("resid_post", -1)
            ```
        """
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

    def stack(self, site: Site) -> Float[Tensor, "token layer d_model"]:
        """Read every layer of one site, in fp32."""
        first = self.layer(site, 0)
        stack = first.new_empty(len(first), self.layers, first.shape[1])
        for layer in range(self.layers):
            stack[:, layer] = self.layer(site, layer) if layer else first
        return stack

    def select(self, prompts: Sequence[int]) -> Self:
        """The activations of the prompts at these indices."""
        return replace(self, keys=[self.keys[index] for index in prompts])
