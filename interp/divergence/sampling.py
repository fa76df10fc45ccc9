"""Drawing input sets of equal size: one for each tool condition, and one for each reference.

CKA depends on the number of items, so sets of different sizes could not be compared.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import torch
from torch import Tensor

from interp.divergence.similarity import FEWEST_ITEMS
from interp.errors import InterpError, warn
from interp.statistics.jackknife import deal_blocks, keep_masks
from interp.tasks import Item

TOOL = "tool"
"""The name of the mean over tool conditions."""

MOST_ITEMS = 300
"""The largest size of a set. The cost of the measures grows with the cube of the size."""


@dataclass(frozen=True)
class InputSet:
    """The prompts of one tool condition or one reference, which are measured together."""

    name: str
    is_reference: bool
    rows: list[int]
    """The indices of its items in `Sample.items`."""
    keep: Tensor
    """A [replicate, row] mask of the rows that each jackknife replicate keeps."""


@dataclass(frozen=True)
class Sample:
    """The items that were drawn for each tool condition and each reference."""

    conditions: dict[str, list[Item]]
    references: dict[str, list[Item]]

    @property
    def items(self) -> list[Item]:
        return list(chain(*self.conditions.values(), *self.references.values()))

    def sets(self, usable: Sequence[bool]) -> list[InputSet]:
        """Drop the items that are not `usable`, and cut the sets to equal size again."""
        items, rows, start = self.items, {}, 0
        for name, members in (self.conditions | self.references).items():
            rows[name] = [row for row in range(start, start + len(members)) if usable[row]]
            start += len(members)
        smallest = min(rows, key=lambda name: len(rows[name]))
        if (size := len(rows[smallest])) < FEWEST_ITEMS:
            raise InterpError(
                f"Only {size} {smallest} replies reach the position to compare at, and "
                f"{FEWEST_ITEMS} are needed. Raise --max-new-tokens (max_new_tokens= in diverge) "
                "or --tools (tools= in load_items)."
            )
        rows = {name: indices[:size] for name, indices in rows.items()}
        sets = []
        # Conditions share their blocks, so a tool leaves all of them at once.
        for names in (list(self.conditions), *([name] for name in self.references)):
            blocks = deal_blocks([items[row].group for name in names for row in rows[name]])
            for name in names:
                row_blocks = [blocks[items[row].group] for row in rows[name]]
                keep = torch.from_numpy(keep_masks(row_blocks, max(blocks.values()) + 1))
                sets.append(InputSet(name, name in self.references, rows[name], keep))
        return sets


def draw_sample(
    items: Sequence[Item], references: Mapping[str, Sequence[Item]], seed: int
) -> Sample:
    """Draw the same number of items from each tool condition and each reference."""
    conditions = _large_conditions(items)
    sizes = {name: len(members) for name, members in (*conditions.items(), *references.items())}
    if (size := min(MOST_ITEMS, *sizes.values())) < FEWEST_ITEMS:
        raise InterpError(
            f"The set {min(sizes, key=sizes.__getitem__)!r} has {size} items, and a comparison "
            f"needs {FEWEST_ITEMS} in each. Give more items, or raise --tools (tools= in "
            "load_items)."
        )
    taken = {TOOL, *references}
    return Sample(
        {
            f"{name} (items)" if name in taken else name: _spread(members, size, seed)
            for name, members in conditions.items()
        },
        {name: _spread(members, size, seed) for name, members in references.items()},
    )


def _large_conditions(items: Sequence[Item]) -> dict[str, list[Item]]:
    """Group the items by condition, leaving out rare conditions that would shrink every set."""
    by_condition = _partition(items, "condition")
    largest = max(map(len, by_condition.values()), default=0)
    fewest = max(FEWEST_ITEMS, min(16, largest // 4))
    large = {name: members for name, members in by_condition.items() if len(members) >= fewest}
    if not large:
        return {"all conditions": list(items)}
    if rare := sorted(by_condition.keys() - large.keys()):
        warn(f"Left out conditions with fewer than {fewest} items: {', '.join(rare)}.")
    return large


def _spread(items: Sequence[Item], size: int, seed: int) -> list[Item]:
    """Draw `size` items, taking one from every group before taking a second from any."""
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
