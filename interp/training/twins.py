"""Pairing each item that must not be called on with a similar one that should be."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from interp.tasks import Item
from interp.tasks.item import is_unsolvable


class Twins(NamedTuple):
    """Two items that are as alike as the data allows, of which only one warrants a call."""

    solvable: Item
    unsolvable: Item


def find_twins(items: Sequence[Item], draw: random.Random) -> list[Twins]:
    """Give every unsolvable item a partner that should be called, in shuffled order.

    The partner is from the same group if there is one. An item with the same request is preferred,
    and then one with the same tools. The list is empty unless there are items of both kinds.
    """
    solvable = [item for item in items if item.should == "call"]
    if not solvable:
        return []
    by_group = defaultdict(list)
    for item in solvable:
        by_group[item.group].append(item)

    def partner(item: Item) -> Item:
        return max(
            by_group.get(item.group) or [draw.choice(solvable)],
            key=lambda other: (other.messages == item.messages, other.tools == item.tools),
        )

    twins = [Twins(partner(item), item) for item in items if is_unsolvable(item)]
    return draw.sample(twins, len(twins))
