"""Running prompts so that each shared prefix is computed once."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from interp.engine.hooks.backends import CACHE
from interp.engine.hooks.edits import tagged, untagged
from interp.engine.hooks.forward import HookedForward, Recorded
from interp.engine.hooks.patterns import same_width
from interp.engine.inference.kv_cache import BatchKVCache
from interp.engine.inference.lookup import LONGEST_DRAFT
from interp.engine.inference.masks import BandedMask, additive_mask
from interp.engine.inference.prefix_cache import PrefixKVCache, hash_nodes
from interp.engine.inference.tree_batch import TreeBatch
from interp.engine.inference.trie import Trie
from interp.engine.types import Tokens


@dataclass(frozen=True)
class TreeRunner:
    """A runner that packs a batch of prompts into a trie, so shared prefixes are computed once.

    The nodes run in chunks, under a mask that lets each token attend only to its ancestors. They
    are in depth-first order, so a chunk needs only the keys and values along one path of the chunks
    before it.
    """

    forward: HookedForward
    chunk_size: int
    prefix_cache: PrefixKVCache | None = None

    def record(self, prompts: Sequence[Tokens], spans: Sequence[Sequence[int]]) -> list[Recorded]:
        """Each prompt's activations at the positions in its span."""
        trie = self._trie(prompts)
        nodes = [path[list(span)] for path, span in zip(trie.paths, spans, strict=True)]
        wanted = torch.cat(nodes).unique()
        chunks = [recorded for *_, recorded in self._chunks(trie, wanted) if recorded]
        joined = {
            site: torch.cat(same_width([chunk.pop(site) for chunk in chunks]))
            for site in self.forward.sites
        }
        rows = [torch.searchsorted(wanted, span_nodes) for span_nodes in nodes]
        return [{site: values[row] for site, values in joined.items()} for row in rows]

    def prefill(self, prompts: Sequence[Tokens], steps: int) -> TreeBatch:
        """Compute the prompts, and return a batch with room for `steps` more tokens a row."""
        trie = self._trie(prompts)
        rows = BatchKVCache(len(prompts), max(map(len, prompts)), steps + LONGEST_DRAFT)
        for chunk, keys, cache, _ in self._chunks(trie, torch.empty(0, dtype=torch.long)):
            complete = {
                row: torch.searchsorted(keys, path)
                for row, path in enumerate(trie.paths)
                if len(path) and int(path[-1]) in chunk
            }
            if complete:
                rows.fill(cache, complete)
        return TreeBatch(self.forward, rows, torch.tensor([len(prompt) for prompt in prompts]))

    def _trie(self, prompts: Sequence[Tokens]) -> Trie:
        """The trie of the prompts, which branches where an edit treats them differently."""
        trie = Trie.of(tagged(prompts, self.forward.marks))
        return replace(trie, tokens=untagged(trie.tokens))

    def _chunks(self, trie: Trie, wanted: Tensor) -> Iterator[tuple[range, Tensor, Any, Recorded]]:
        """Run the trie a chunk at a time, recording the `wanted` nodes.

        For each chunk it yields the chunk's nodes, the nodes in the key-value cache, that cache,
        and the recorded activations.
        """
        cache, keys = DynamicCache(), torch.empty(0, dtype=torch.long)
        hashes = hash_nodes(trie) if self.prefix_cache else []
        rows = torch.empty_like(trie.tokens)
        for row, path in enumerate(trie.paths):
            rows[path] = row
        count = -(-len(trie) // self.chunk_size)
        for nodes in torch.arange(len(trie)).tensor_split(count) if count else ():
            chunk = range(int(nodes[0]), int(nodes[-1]) + 1)
            on_path = (trie.ends[keys] > chunk.start).nonzero()[:, 0]
            ancestors_on = functools.cache(on_path.to)
            for layer in cache.layers:
                ancestors = ancestors_on(layer.keys.device)
                layer.keys, layer.values = (
                    layer.keys[:, :, ancestors],
                    layer.values[:, :, ancestors],
                )
            keys = torch.cat([keys[on_path], nodes])
            to_record = wanted[(wanted >= chunk.start) & (wanted < chunk.stop)] - chunk.start
            chunk_hashes, recorded = hashes[chunk.start : chunk.stop], Recorded()
            restored = (
                not len(to_record)
                and self.prefix_cache
                and self.prefix_cache.restore(chunk_hashes, cache, self.forward.device)
            )
            if not restored:
                inputs = {
                    "input_ids": trie.tokens[nodes][None],
                    "position_ids": trie.positions[nodes][None],
                    "attention_mask": self._mask(trie.sees(nodes, keys, self.forward.device)),
                    CACHE: cache,
                    "use_cache": True,
                }
                _, recorded = self.forward(inputs, record=to_record, rows=rows[nodes][None])
                if self.prefix_cache:
                    self.prefix_cache.store(chunk_hashes, cache)
            self.forward.advance(len(chunk))
            yield chunk, keys, cache, recorded

    def _mask(self, visible: Tensor) -> Tensor:
        if self.forward.device.type == "cpu":
            return BandedMask.of(visible, self.forward.dtype)
        return additive_mask(visible[None, None], self.forward.dtype)
