"""Recording the inputs of gated MLPs, through the cache and without running any later layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine.activations import Activations
from interp.engine.cached_run import CachedRun
from interp.engine.hooks.architecture import MLP_IN
from interp.engine.inference.trie import Trie, shared_length
from interp.engine.model import Model


@dataclass(frozen=True)
class TokenInputs:
    """One layer's activations at every token of some sequences. A shared prefix is held once."""

    mlp_in: Float[Tensor, "token d_model"]
    block_out: Float[Tensor, "token d_model"]
    """The activations at the site resid_post."""
    paths: list[Tensor]
    """For each sequence, the rows of `mlp_in` and `block_out` that hold its tokens."""

    @property
    def last(self) -> Tensor:
        """The row that holds each sequence's last token."""
        return torch.stack([path[-1] for path in self.paths])


def read_last_tokens(
    model: Model, sequences: Sequence[list[int]], layers: Sequence[int], *, label: str
) -> Activations:
    """Record the sites mlp_in and resid_post at the last token of each sequence.

    Layer `i` of the result is layer `layers[i]` of the model.
    """
    return _cached_run(model, layers, label).read(sequences, [()] * len(sequences))


def read_every_token(
    model: Model, sequences: Sequence[list[int]], layer: int, *, label: str
) -> TokenInputs:
    """Record one layer's MLP input and block output at every token of the sequences."""
    # In this order, the tokens that each sequence adds are the nodes of the trie.
    ordered = sorted(map(list, set(map(tuple, sequences))))
    spans = [
        range(shared_length(previous, tokens), len(tokens))
        for previous, tokens in zip([[], *ordered], ordered, strict=False)
    ]
    activations = _cached_run(model, [layer], label).read_spans(ordered, spans)
    return TokenInputs(
        activations.layer(MLP_IN, 0), activations.layer("resid_post", 0), Trie.of(sequences).paths
    )


def _cached_run(model: Model, layers: Sequence[int], label: str) -> CachedRun:
    return CachedRun(
        label=label,
        runtime=model.runtime,
        template=model.template,
        cache=model.cache,
        end_tokens=frozenset(),
        sites=(MLP_IN, "resid_post"),
        layers=list(layers),
    )
