"""Which split a group belongs to, and seeded subsets that keep groups whole."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from interp.tasks.item import Item, Split

SPLITS: tuple[Split, ...] = ("train", "validation", "test")


def stable_hash(text: str) -> str:
    """A hash that is the same in every process and Python version."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def split_of(group: str) -> Split:
    """Three groups in five train, one validates and one tests."""
    fifth = int(stable_hash(group), 16) % 5
    return SPLITS[max(fifth - 2, 0)]


def take_groups(
    items: Sequence[Item], count: int, *, seed: int, partners: Mapping[str, str]
) -> list[Item]:
    """The items of `count` groups, in their order. A larger count only adds groups.

    Each split gets its share, and a group's partner is taken straight after it.
    """
    units: dict[Split, set[tuple[str, ...]]] = defaultdict(set)
    for item in items:
        units[item.split].add(tuple(sorted({item.group, partners.get(item.group, item.group)})))
    queue = sorted(
        ((rank + 0.5) / len(of_split), SPLITS.index(split), unit)
        for split, of_split in units.items()
        for rank, unit in enumerate(_shuffled(of_split, seed))
    )
    groups = dict.fromkeys(group for *_, unit in queue for group in unit)
    chosen = set(list(groups)[:count])
    return [item for item in items if item.group in chosen]


def _shuffled(units: Iterable[tuple[str, ...]], seed: int) -> list[tuple[str, ...]]:
    return sorted(units, key=lambda unit: stable_hash(f"{seed}/{unit[0]}"))
