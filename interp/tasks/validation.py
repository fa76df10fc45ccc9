"""Checks the items that are passed to a method, and summarises them for its result."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from interp.errors import InterpError
from interp.storage import fingerprint
from interp.tasks.builtin.benchmark import is_reconstruction
from interp.tasks.item import Item
from interp.tasks.loading import load_items
from interp.tasks.schema import ItemsInfo

Items = Sequence[Item] | str | Path
"""Items, or a name or path that `load_items` accepts."""


def checked_items(items: Items) -> list[Item]:
    """Load the items if necessary, and check that there are some and that their ids are unique."""
    items = load_items(items) if isinstance(items, str | Path) else list(items)
    if not items or not all(isinstance(item, Item) for item in items):
        raise InterpError("Give at least one Item. Get some from interp.load_items.")
    ((commonest, count),) = Counter(item.id for item in items).most_common(1)
    if count > 1:
        raise InterpError(f"{count} items have the id {commonest!r}. Make ids unique.")
    return items


def describe_items(items: Sequence[Item]) -> ItemsInfo:
    return {
        "count": len(items),
        "groups": len({item.group for item in items}),
        "most_tools": max(len(item.tools or ()) for item in items),
        "splits": dict(Counter(item.split for item in items)),
        "fingerprint": fingerprint([item.to_json() for item in items])[:16],
        "reconstruction": is_reconstruction(items),
    }
