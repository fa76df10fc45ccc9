"""Running batches of prompts: prefix sharing, key-value caches and decoding."""

from interp.engine.inference.decoding import SamplingParams
from interp.engine.inference.masks import additive_mask
from interp.engine.inference.trie import Trie, shared_length

__all__ = ["SamplingParams", "Trie", "additive_mask", "shared_length"]
