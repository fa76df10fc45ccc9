"""Assigns groups of items to splits, and takes seeded subsets that keep each group whole."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle

from interp.tasks.item import Item, Split

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
_ROTATION: tuple[Split, ...] = ("train", "validation", "train", "test", "train")


def stable_hash(text: str) -> str:
    """Hash a text in a way that is the same in every process and Python version."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def split_of(group: str) -> Split:
    """Choose a split from a hash of the group's name: 60% train, 20% validation and 20% test."""
    fifth = int(stable_hash(group), 16) % 5
    return SPLITS[max(fifth - 2, 0)]


def take_groups(
    items: Sequence[Item], count: int, *, seed: int, partners: Mapping[str, str]
) -> list[Item]:
    """Return the items of `count` groups, in their original order.

    Each split contributes in proportion to its size. With the same seed, a larger count only adds
    groups. `partners` maps a group to another that is taken together with it, such as a benchmark
    tool and its distractor.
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


def deal_splits(
    items: Sequence[Item], strata: Sequence[str], partners: Mapping[str, str]
) -> list[Item]:
    """Divide items into 60% train, 20% validation and 20% test, and keep each group whole.

    `strata` gives each item's kind, such as its label. Groups with the same mix of kinds are dealt
    in rotation, so that even a small set has every kind in every split. `partners` maps a group to
    another that must share its split.
    """
    units = [min(item.group, partners.get(item.group, item.group)) for item in items]
    kinds: dict[str, set[str]] = defaultdict(set)
    for unit, stratum in zip(units, strata, strict=True):
        kinds[unit].add(stratum)
    order = sorted(kinds, key=lambda unit: (sorted(kinds[unit]), stable_hash(unit)))
    splits = dict(zip(order, cycle(_ROTATION)))
    return [replace(item, split=splits[unit]) for item, unit in zip(items, units, strict=True)]
