"""Keys and values of prompts that will be read again, held so that they are computed once."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import Any

import torch
from torch import Tensor

from interp.engine.inference.trie import Trie
from interp.engine.types import Tokens


class PrefixKVCache:
    """Holds the first `room` distinct tokens of `prompts`, on the CPU, as they come to be read."""

    def __init__(self, prompts: Sequence[Tokens], room: int) -> None:
        distinct = dict.fromkeys(name for prompt in prompts for name in _names(prompt))
        self._wanted = set(islice(distinct, room))
        self._places: dict[int, tuple[list[tuple[Tensor, Tensor]], int]] = {}

    def store(self, names: Sequence[int], cache: Any) -> None:
        """`names` are those of the cache's newest tokens."""
        new = [
            at
            for at in range(-len(names), 0)
            if names[at] in self._wanted and names[at] not in self._places
        ]
        layers = [(own.keys[0, :, new].cpu(), own.values[0, :, new].cpu()) for own in cache.layers]
        self._places |= {names[at]: (layers, place) for place, at in enumerate(new)}

    def restore(self, names: Sequence[int], cache: Any, device: torch.device) -> bool:
        """Append these tokens to the cache, if every one is held."""
        if not all(name in self._places for name in names):
            return False
        places = [self._places[name] for name in names]
        for layer in range(len(places[0][0])):
            keys, values = (
                torch.stack([own[layer][kind][:, at] for own, at in places], dim=1)[None].to(device)
                for kind in (0, 1)
            )
            cache.update(keys, values, layer)
        return True


def name_nodes(trie: Trie) -> list[int]:
    """For each node, a hash of its token and all before it."""
    names = torch.empty_like(trie.tokens)
    for path in trie.paths:
        names[path] = torch.tensor(list(_names(trie.tokens[path].tolist())), dtype=torch.long)
    return names.tolist()


def _names(prompt: Tokens) -> Iterator[int]:
    return islice(accumulate(prompt, lambda name, token: hash((name, token)), initial=0), 1, None)
