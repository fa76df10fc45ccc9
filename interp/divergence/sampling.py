"""Input sets of equal size: one for each tool condition, and one for each reference."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import torch
from torch import Tensor

from interp.divergence.similarity import FEWEST_ITEMS
from interp.errors import InterpError, warn
from interp.statistics.jackknife import deal_blocks, keep_masks
from interp.tasks import Item

TOOL = "tool"
"""The name of the mean over tool conditions."""

MOST_ITEMS = 300
"""In a set. The measures cost the cube of its size."""


@dataclass(frozen=True)
class InputSet:
    name: str
    is_reference: bool
    rows: list[int]
    """Its items' places in the sample."""
    keep: Tensor
    """The jackknife's [replicate, row] mask."""


@dataclass(frozen=True)
class Sample:
    conditions: dict[str, list[Item]]
    references: dict[str, list[Item]]

    @property
    def items(self) -> list[Item]:
        return [i for own in (*self.conditions.values(), *self.references.values()) for i in own]

    def sets(self, usable: Sequence[bool]) -> list[InputSet]:
        """The sets without their unusable items, cut to equal size again."""
        items, rows, start = self.items, {}, 0
        for name, own in (self.conditions | self.references).items():
            rows[name] = [row for row in range(start, start + len(own)) if usable[row]]
            start += len(own)
        smallest = min(rows, key=lambda name: len(rows[name]))
        if (size := len(rows[smallest])) < FEWEST_ITEMS:
            raise InterpError(
                f"Only {size} {smallest} replies reach the position to compare at, and "
                f"{FEWEST_ITEMS} are needed. Raise --max-new-tokens or --tools."
            )
        rows = {name: own[:size] for name, own in rows.items()}
        sets = []
        # Conditions share their blocks, so a tool leaves all of them at once.
        for names in (list(self.conditions), *([name] for name in self.references)):
            blocks = deal_blocks([items[row].group for name in names for row in rows[name]])
            for name in names:
                own_blocks = [blocks[items[row].group] for row in rows[name]]
                keep = torch.from_numpy(keep_masks(own_blocks, max(blocks.values()) + 1))
                sets.append(InputSet(name, name in self.references, rows[name], keep))
        return sets


def draw_sample(
    items: Sequence[Item], references: Mapping[str, Sequence[Item]], seed: int
) -> Sample:
    conditions = _large_conditions(items)
    sizes = {name: len(own) for name, own in (*conditions.items(), *references.items())}
    if (size := min(MOST_ITEMS, *sizes.values())) < FEWEST_ITEMS:
        raise InterpError(
            f"The set {min(sizes, key=sizes.__getitem__)!r} has {size} items, and a comparison "
            f"needs {FEWEST_ITEMS} in each. Give more items, or raise --tools."
        )
    taken = {TOOL, *references}
    return Sample(
        {
            f"{name} (items)" if name in taken else name: _spread(own, size, seed)
            for name, own in conditions.items()
        },
        {name: _spread(own, size, seed) for name, own in references.items()},
    )


def _large_conditions(items: Sequence[Item]) -> dict[str, list[Item]]:
    """A rare condition would shrink every set to its own size."""
    by_condition = _partition(items, "condition")
    largest = max(map(len, by_condition.values()), default=0)
    fewest = max(FEWEST_ITEMS, min(16, largest // 4))
    large = {name: own for name, own in by_condition.items() if len(own) >= fewest}
    if not large:
        return {"all conditions": list(items)}
    if rare := sorted(by_condition.keys() - large.keys()):
        warn(f"Left out conditions with fewer than {fewest} items: {', '.join(rare)}.")
    return large


def _spread(items: Sequence[Item], size: int, seed: int) -> list[Item]:
    """A seeded draw that takes from every group before it takes from any twice."""
    groups = _partition(items, "group")
    for group, members in groups.items():
        random.Random(f"{seed}/{group}").shuffle(members)
    order = sorted(groups, key=lambda group: random.Random(f"{group}/{seed}").random())
    rounds = zip_longest(*(groups[group] for group in order))
    return [item for members in rounds for item in members if item is not None][:size]


def _partition(items: Iterable[Item], attribute: str) -> dict[str, list[Item]]:
    parts = defaultdict(list)
    for item in items:
        parts[getattr(item, attribute)].append(item)
    return dict(parts)
