"""Torch hooks that the engine need not show every token to."""

from functools import partial
from typing import Any


class TokenwiseHook(partial[Any]):
    """A forward hook that changes each token by itself, and keeps nothing.

    Under any other hook the engine computes every token of every row, in case the hook is watching.
    """
