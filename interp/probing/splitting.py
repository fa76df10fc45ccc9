"""Giving splits to items that have none, so that a probe can be fitted, chosen and scored."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from interp.errors import warn
from interp.probing.cross_validation import FEWEST_TO_CHOOSE
from interp.probing.labels import Labels
from interp.tasks import Item
from interp.tasks.builtin.benchmark import benchmark_pairs, is_reconstruction
from interp.tasks.readers.grouping import query_group
from interp.tasks.splits import deal_splits, split_of

_FEWEST_GROUPS = 8
"""Fewer leave too few to score, once the validation split has taken its share."""


def needs_splits(items: Sequence[Item], labels: Labels) -> bool:
    """Whether the items' splits are defaults on which no probe could be fitted.

    An `Item` is in the test split by default. A file without splits gets them from a hash, which
    can leave a small class out of one.
    """
    if all(item.split == "test" for item in items):
        return True
    if any(item.split != split_of(item.group) for item in items):
        return False
    counts = Counter((labels[item.id], item.split) for item in items if item.id in labels)
    return any(
        counts[label, split] < FEWEST_TO_CHOOSE
        for label in set(labels.values())
        for split in ("train", "validation")
    )


def with_splits(items: Sequence[Item], labels: Labels) -> list[Item]:
    """Deal the items into splits, by group and evenly for each label and condition."""
    grouped = _grouped(items, lambda item: [query_group(item), *_tools(item)])
    by_query = _grouped(items, lambda item: [query_group(item)])
    if _count(grouped) < min(_FEWEST_GROUPS, _count(by_query)):
        warn(
            f"Keeping the items of each tool together leaves too few groups ({_count(grouped)}), "
            "so they are split by request. The scores then say nothing about other tools. Add "
            "items for more tools, or set `group` and `split` yourself."
        )
        grouped = by_query
    strata = [f"{labels.get(item.id)}/{item.condition}" for item in items]
    dealt = deal_splits(grouped, strata, benchmark_pairs() if is_reconstruction(items) else {})
    _warn_of_test_items(items, dealt)
    return dealt


def _warn_of_test_items(given: Sequence[Item], dealt: Sequence[Item]) -> None:
    """An item does not record whether its split was stated or is the default, so both count."""
    tests = [new.split for old, new in zip(given, dealt, strict=True) if old.split == "test"]
    if moved := len(tests) - tests.count("test"):
        warn(
            f"The probes will be fitted and chosen on {moved} of the {len(tests)} items in the "
            "test split, because the train and validation splits have too few. Those items are "
            "then not held out from the probes or their directions. To keep them for testing, add "
            "train and validation items, or leave out split= in load_items. "
            "If you never set a split, you can ignore this."
        )


def _tools(item: Item) -> list[str]:
    """The tools that an item is about: those it should call, and one that is offered alone."""
    offered = [tool.name for tool in item.tools or ()]
    return [call.name for call in item.expected] + (offered if len(offered) == 1 else [])


def _grouped(items: Sequence[Item], links: Callable[[Item], list[str]]) -> list[Item]:
    """Put items that share a link into one group, unless they state a group of their own."""
    sizes = Counter(item.group for item in items)
    free = [item for item in items if item.group == item.id and sizes[item.group] == 1]
    joined = DisjointSet(item.id for item in free)
    first_with: dict[str, str] = {}
    for item in free:
        for link in links(item):
            joined.merge(item.id, first_with.setdefault(link, item.id))
    groups = {item.id: joined[item.id] for item in free}
    return [replace(item, group=groups.get(item.id, item.group)) for item in items]


def _count(items: Sequence[Item]) -> int:
    return len({item.group for item in items})
