"""Finding and reading a checkpoint's files."""

from interp.engine.checkpoints.read import (
    merge_adapter,
    quiet,
    read_adapter,
    read_network,
    read_tokenizer,
)
from interp.engine.checkpoints.resolve import locate
from interp.engine.checkpoints.weights import Weights, adapter_hash

__all__ = [
    "Weights",
    "adapter_hash",
    "locate",
    "merge_adapter",
    "quiet",
    "read_adapter",
    "read_network",
    "read_tokenizer",
]
