"""Finding the one item that is to be explained."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

from interp.errors import InterpError
from interp.tasks import Item
from interp.tasks.validation import checked_items


def pick_item(
    items: Item | Mapping[str, Any] | Sequence[Item] | str | Path, id: str | None
) -> Item:
    if isinstance(items, Mapping):
        # Imported here, so that the command reports a wrong id without waiting for torch.
        from interp.engine.prompts.inputs import read_prompts

        items = cast(Item, read_prompts([items])[0])
    by_id = {item.id: item for item in checked_items([items] if isinstance(items, Item) else items)}
    if id is None and len(by_id) == 1:
        return next(iter(by_id.values()))
    if id is not None and str(id) in by_id:
        return by_id[str(id)]
    examples = get_close_matches(str(id), by_id) if id else []
    problem = f"There are {len(by_id)} items" if id is None else f"No item has the id {id!r}"
    raise InterpError(
        f"{problem}. Name one with --id (id= in explain), such as "
        f"{' or '.join(map(repr, examples or list(by_id)[:3]))}."
    )
