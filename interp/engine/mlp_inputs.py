"""Reading what a gated MLP reads, through the cache and no further than the last layer needed."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from interp.engine.activations import Activations
from interp.engine.cached_run import CachedRun
from interp.engine.hooks.architecture import MLP_IN
from interp.engine.inference.trie import Trie, shared_length
from interp.engine.model import Model


@dataclass(frozen=True)
class TokenInputs:
    """One layer at every token of some sequences. A shared prefix is held once."""

    mlp_in: Tensor
    """[token, d_model]"""
    block_out: Tensor
    """[token, d_model]: resid_post."""
    paths: list[Tensor]
    """The tokens of each sequence, as rows of those two."""

    @property
    def last(self) -> Tensor:
        return torch.stack([path[-1] for path in self.paths])


def read_last_tokens(
    model: Model, sequences: Sequence[list[int]], layers: Sequence[int], *, label: str
) -> Activations:
    """The sites mlp_in and resid_post. The result's layer `i` is the model's `layers[i]`."""
    return _job(model, layers, label).read(sequences, [()] * len(sequences))


def read_every_token(
    model: Model, sequences: Sequence[list[int]], layer: int, *, label: str
) -> TokenInputs:
    # In this order, the tokens that each sequence adds are the nodes of the trie.
    ordered = sorted(map(list, set(map(tuple, sequences))))
    spans = [
        range(shared_length(previous, tokens), len(tokens))
        for previous, tokens in zip([[], *ordered], ordered, strict=False)
    ]
    seen = _job(model, [layer], label).read_spans(ordered, spans)
    return TokenInputs(seen.layer(MLP_IN, 0), seen.layer("resid_post", 0), Trie.of(sequences).paths)


def _job(model: Model, layers: Sequence[int], label: str) -> CachedRun:
    return CachedRun(
        label=label,
        runtime=model.runtime,
        template=model.template,
        cache=model.cache,
        end_tokens=frozenset(),
        sites=(MLP_IN, "resid_post"),
        layers=list(layers),
    )
