"""Type aliases that every layer of the engine uses."""

from collections.abc import Sequence

Tokens = Sequence[int]
"""The token ids of one prompt or reply."""
