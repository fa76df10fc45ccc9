"""Decoding the samples of a prompt as one row, for as long as they agree."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.engine.inference.tree_batch import TreeBatch
from interp.engine.types import Tokens


class Branches:
    """The samples of a batch, where those with the same tokens so far share one of its rows.

    Most tokens of a tool call are nearly certain, so its samples part late or not at all.
    """

    def __init__(self, batch: TreeBatch, prompts: Sequence[Tokens]) -> None:
        self._batch = batch
        first: dict[tuple[int, ...], int] = {}
        self._rows = [first.setdefault(tuple(prompt), row) for row, prompt in enumerate(prompts)]

    def step(self, tokens: Sequence[int]) -> Float[Tensor, "sample vocabulary"]:
        """Feed one token to each sample, and return its next logits."""
        fed = list(zip(self._rows, tokens, strict=True))
        branches = _mostly_in_place(list(dict.fromkeys(fed)))
        rows, newest = torch.tensor(branches).T
        self._batch.keep(rows)
        places = {branch: place for place, branch in enumerate(branches)}
        self._rows = [places[branch] for branch in fed]
        return self._batch.step(newest)[0][self._rows]

    def keep(self, samples: Int[Tensor, " sample"]) -> None:
        """Keep only these samples, in this order."""
        self._rows = [self._rows[sample] for sample in samples.tolist()]


def _mostly_in_place(branches: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Order pairs of a row and its next token, so that as few rows as possible are copied."""
    staying = {row: (row, token) for row, token in branches if row < len(branches)}
    movers = [branch for branch in branches if staying.get(branch[0]) != branch]
    return [staying.get(place) or movers.pop() for place in range(len(branches))]
