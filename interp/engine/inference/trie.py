"""A trie of prompts, in which a prefix that several prompts share is stored once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor

from interp.engine.types import Tokens


def shared_length(first: Tokens, second: Tokens) -> int:
    """The length of the longest prefix that two sequences share."""
    length = min(len(first), len(second))
    differing = np.flatnonzero(np.not_equal(first[:length], second[:length]))
    return int(differing[0]) if len(differing) else length


@dataclass(frozen=True)
class Trie:
    """A trie whose nodes are tokens, numbered in depth-first order.

    Node `j` is node `i` or one of its ancestors exactly when `j <= i < ends[j]`.
    """

    tokens: Tensor
    positions: Tensor
    """The index of each node's token within its prompts."""
    ends: Tensor
    """For each node, the number that follows that of its last descendant."""
    paths: list[Tensor]
    """The nodes of each prompt."""

    @classmethod
    def of(cls, prompts: Sequence[Tokens]) -> Self:
        tokens: list[int] = []
        positions: list[int] = []
        ends = torch.zeros(sum(map(len, prompts)), dtype=torch.long)
        paths = {}
        previous: Tokens = ()
        path = torch.empty(0, dtype=torch.long)
        for row in sorted(range(len(prompts)), key=lambda row: tuple(prompts[row])):
            prompt, first_new = prompts[row], len(tokens)
            shared = shared_length(previous, prompt)
            tokens += prompt[shared:]
            positions += range(shared, len(prompt))
            path = paths[row] = torch.cat([path[:shared], torch.arange(first_new, len(tokens))])
            ends[path] = len(tokens)
            previous = prompt
        return cls(
            torch.tensor(tokens, dtype=torch.long),
            torch.tensor(positions, dtype=torch.long),
            ends[: len(tokens)],
            [paths[row] for row in range(len(prompts))],
        )

    def __len__(self) -> int:
        return len(self.tokens)

    def sees(
        self, queries: Tensor, keys: Tensor, device: torch.device | None = None
    ) -> Bool[Tensor, "query key"]:
        """The attention mask between nodes, in which a node sees itself and its ancestors."""
        queries, keys, ends = (nodes.to(device) for nodes in (queries, keys, self.ends[keys]))
        return (keys <= queries[:, None]) & (queries[:, None] < ends)
