"""A cache of the keys and values of prompts that will be run many times."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import Any

import torch
from torch import Tensor

from interp.engine.inference.trie import Trie
from interp.engine.types import Tokens


class PrefixKVCache:
    """The keys and values of some prompts, stored on the CPU when they are first computed.

    A token is identified by a hash of itself and all the tokens before it. Only the first
    `capacity` distinct tokens of `prompts` are stored.
    """

    def __init__(self, prompts: Sequence[Tokens], capacity: int) -> None:
        distinct = dict.fromkeys(
            prefix_hash for prompt in prompts for prefix_hash in _prefix_hashes(prompt)
        )
        self._wanted = set(islice(distinct, capacity))
        self._places: dict[int, tuple[list[tuple[Tensor, Tensor]], int]] = {}

    def store(self, hashes: Sequence[int], cache: Any) -> None:
        """Copy the newest tokens of a network's key-value `cache`, which have these hashes."""
        new = [
            at
            for at in range(-len(hashes), 0)
            if hashes[at] in self._wanted and hashes[at] not in self._places
        ]
        layers = [(kv.keys[0, :, new].cpu(), kv.values[0, :, new].cpu()) for kv in cache.layers]
        self._places |= {hashes[at]: (layers, place) for place, at in enumerate(new)}

    def restore(self, hashes: Sequence[int], cache: Any, device: torch.device) -> bool:
        """Append these tokens to `cache` if all of them are stored, and say whether they were."""
        if not all(prefix_hash in self._places for prefix_hash in hashes):
            return False
        places = [self._places[prefix_hash] for prefix_hash in hashes]
        for layer in range(len(places[0][0])):
            keys, values = (
                torch.stack([layers[layer][kind][:, at] for layers, at in places], dim=1)[None].to(
                    device
                )
                for kind in (0, 1)
            )
            cache.update(keys, values, layer)
        return True


def hash_nodes(trie: Trie) -> list[int]:
    """For each node, a hash of its token and all before it."""
    hashes = torch.empty_like(trie.tokens)
    for path in trie.paths:
        hashes[path] = torch.tensor(
            list(_prefix_hashes(trie.tokens[path].tolist())), dtype=torch.long
        )
    return hashes.tolist()


def _prefix_hashes(prompt: Tokens) -> Iterator[int]:
    return islice(
        accumulate(prompt, lambda before, token: hash((before, token)), initial=0), 1, None
    )
