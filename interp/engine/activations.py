"""Recorded activations, read back a layer at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine.site_checks import checked_layer
from interp.engine.site_formats import Patterns, SiteFormat
from interp.errors import InterpError
from interp.storage.shards import TensorStore


@dataclass(frozen=True)
class Activations:
    """The activations that `Model.record` stored for a list of prompts.

    It refers to the cache and reads one layer at a time, so it takes little memory and stays usable
    after the model has been freed.
    """

    stores: Mapping[Any, TensorStore]
    keys: Sequence[str]
    """The cache key of each prompt."""
    layers: int
    """The number of layers that were recorded."""
    identity: str
    """A hash of the model and the edits that produced the activations."""
    formats: Mapping[str, SiteFormat] = field(default_factory=dict)
    """How each site is read. A site without a format is read as it is stored."""
    columns: Sequence[int] | None = None
    """Which stored layer each layer is, if they are not read in the order that they are stored."""

    def lengths(self) -> list[int]:
        """The number of tokens recorded for each prompt, which is 0 if it lacks the position."""
        site, store = next(iter(self.stores.items()))
        form = self.formats.get(site)
        count = form.tokens_in if isinstance(form, Patterns) else len
        return list(map(count, store.read(self.keys, "0")))

    def layer(self, site: str, layer: int) -> Float[Tensor, "token ..."]:
        """Read one layer of one site.

        Args:
            site: One of the sites that were recorded.
            layer: The index of the layer among those that were recorded. A negative index counts
                from the end.

        Returns:
            The recorded tokens of every prompt, one prompt after another, in fp32. Attention
            patterns are filled with zeros up to the most keys that any prompt has.

        Raises:
            InterpError: If the site was not recorded or the layer does not exist.

        Example:
            ```python
            final = model.record(items).layer("resid_post", -1)
            ```
        """
        self._check_recorded(site)
        if site == "logits":
            raise InterpError('Logits belong to no layer. Read them with `stack("logits")`.')
        return self._read(site, self._columns[checked_layer(layer, self.layers)])

    def stack(self, site: str) -> Float[Tensor, "token ..."]:
        """Read every layer of one site in fp32, as [token, layer, ...]. Logits have no layers."""
        self._check_recorded(site)
        if site == "logits":
            return self._read(site, 0)
        first = self.layer(site, 0)
        stack = first.new_empty(len(first), self.layers, *first.shape[1:])
        for layer in range(self.layers):
            stack[:, layer] = self.layer(site, layer) if layer else first
        return stack

    def patterns(self) -> list[Float[Tensor, "token layer head key"]]:
        """Read each prompt's attention patterns. Its keys end at its last recorded token."""
        self._check_recorded("attn_pattern")
        form, store = self.formats["attn_pattern"], self.stores["attn_pattern"]
        assert isinstance(form, Patterns)
        by_layer = [store.read(self.keys, str(column)) for column in self._columns]
        return [
            torch.stack(list(map(form.of_sequence, layers)), dim=1)
            for layers in zip(*by_layer, strict=True)
        ]

    def copied(self) -> Self:
        """These activations with their own copy of the weights that reading them needs."""
        return replace(self, formats={site: form.copied() for site, form in self.formats.items()})

    def select(self, prompts: Sequence[int]) -> Self:
        """The activations of the prompts at these indices."""
        return replace(self, keys=[self.keys[index] for index in prompts])

    @property
    def _columns(self) -> Sequence[int]:
        return self.columns or range(self.layers)

    def _check_recorded(self, site: str) -> None:
        if site not in self.stores:
            raise InterpError(
                f"The site {site!r} was not recorded. Use {', '.join(self.stores)}, or record "
                "again with other sites."
            )

    def _read(self, site: str, column: int) -> Tensor:
        stored, form = self.stores[site].read(self.keys, str(column)), self.formats.get(site)
        return form.read(stored, column) if form else torch.cat(stored).float()
