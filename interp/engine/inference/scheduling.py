"""Cutting a list of prompts into batches that fit in memory.

Batches are cut greedily from a sorted list. A run that resumes after an interruption therefore
forms the same remaining batches as an uninterrupted one, and gives the same numbers to the last
bit.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from interp.engine.inference.self_check import Capabilities
from interp.engine.inference.trie import shared_length
from interp.engine.types import Tokens


@dataclass(frozen=True)
class Batch:
    """The cache keys of prompts that run together."""

    keys: list[str]
    shares_prefixes: bool
    tokens_to_compute: int


@dataclass(frozen=True, kw_only=True)
class BatchLimits:
    """The bounds on one batch's memory in bytes, its rows and its tokens."""

    memory: int
    rows: int
    tokens: int
    """The most tokens that one batch computes, which bounds the work that an interruption loses."""
    row_bytes: Callable[[str], int]
    """The memory that a key's row needs. In a batch, every row takes as much as the largest."""
    new_tokens: int = 0


def schedule(
    prompts: Mapping[str, Tokens], capabilities: Capabilities, limits: BatchLimits
) -> list[Batch]:
    """Cut prompts, given by cache key, into batches. Those that can share prefixes come first."""
    longest_shared = capabilities.shares_up_to - limits.new_tokens
    if capabilities.shares_up_to == capabilities.context:
        longest_shared = capabilities.context
    by_tokens = sorted(prompts, key=lambda key: (tuple(prompts[key]), key))
    shared = [key for key in by_tokens if len(prompts[key]) <= longest_shared]
    plain = [key for key in by_tokens if len(prompts[key]) > longest_shared]
    plain.sort(key=lambda key: len(prompts[key]))
    if limits.new_tokens:
        shared = _by_family_length(shared, prompts)
    return [
        *_cut(shared, prompts, limits, shares=True, mixes_lengths=True),
        *_cut(plain, prompts, limits, shares=False, mixes_lengths=capabilities.pads),
    ]


def _by_family_length(keys: Sequence[str], prompts: Mapping[str, Tokens]) -> list[str]:
    """Order prompts by length, keeping together each family that shares over half its tokens.

    Decoding pads every row to the longest one, so a batch should hold rows of similar length.
    """
    families: list[list[str]] = []
    previous: Tokens = ()
    for key in keys:
        if 2 * shared_length(previous, prompts[key]) <= len(prompts[key]):
            families.append([])
        families[-1].append(key)
        previous = prompts[key]
    families.sort(key=lambda family: max(len(prompts[key]) for key in family))
    return [key for family in families for key in family]


def _cut(
    keys: Sequence[str],
    prompts: Mapping[str, Tokens],
    limits: BatchLimits,
    *,
    shares: bool,
    mixes_lengths: bool,
) -> Iterator[Batch]:
    batch: list[str] = []
    computed = largest = 0
    for key in keys:
        prompt, size = prompts[key], limits.row_bytes(key)
        first = prompts[batch[0]] if batch else prompt
        new = len(prompt) - (shared_length(prompts[batch[-1]], prompt) if batch and shares else 0)
        # Each batch computes its first prompt anew, so a long system prompt earns a longer batch.
        token_limit = max(limits.tokens, 8 * len(first)) if shares else limits.tokens
        if batch and (
            len(batch) == limits.rows
            or computed + new > token_limit
            or (len(batch) + 1) * max(largest, size) > limits.memory
            or (not mixes_lengths and len(prompt) != len(first))
        ):
            yield Batch(batch, shares, computed)
            batch, computed, largest, new = [], 0, 0, len(prompt)
        batch.append(key)
        computed, largest = computed + new, max(largest, size)
    if batch:
        yield Batch(batch, shares, computed)
