"""What a result records about the items that it came from."""

from typing import NotRequired

from typing_extensions import TypedDict


class ItemsInfo(TypedDict):
    """How many items a run had, and a fingerprint that tells whether two runs had the same."""

    count: int
    groups: int
    most_tools: NotRequired[int]
    splits: dict[str, int]
    fingerprint: str
    reconstruction: bool
    """Whether they come from the built-in reconstruction of SimpleToolHalluBench."""
