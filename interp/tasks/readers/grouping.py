"""Assigns a group and a split to each item whose file does not state them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from interp.errors import InterpError, warn
from interp.tasks.item import Item, Split
from interp.tasks.readers.coerce import as_key
from interp.tasks.readers.parse_item import ParsedItem
from interp.tasks.splits import split_of, stable_hash

# What items can share: an expected tool (0) or a query (1). Tools sort first, so that a group is
# named after a tool where it has one.
_Link = tuple[int, str]


def assign_splits(parsed_items: Sequence[ParsedItem]) -> list[Item]:
    """Give every item a group and a split, keeping any that its file states.

    Items that share a query or an expected tool form one group, and a group lies in one split, so
    that test items do not leak into training.
    """
    groups = _groups(parsed_items)
    stated: dict[str, dict[Split, ParsedItem]] = defaultdict(dict)
    for parsed, group in zip(parsed_items, groups, strict=True):
        if parsed.split:
            stated[group].setdefault(parsed.split, parsed)
    conflicts = {
        group: list(splits.values()) for group, splits in stated.items() if len(splits) > 1
    }
    _report_conflicts(conflicts)
    items = []
    for parsed, group in zip(parsed_items, groups, strict=True):
        split = parsed.split or next(iter(stated[group]), split_of(group))
        name = f"{group}/{split}" if group in conflicts else group
        items.append(replace(parsed.item, group=name, split=split))
    return items


def query_group(item: Item) -> str:
    """Name a group after the item's query, ignoring case and spacing."""
    return f"query-{stable_hash(as_key(item.query))[:12]}"


def _links(item: Item) -> list[_Link]:
    return [(1, query_group(item)), *((0, call.name) for call in item.expected)]


def _groups(parsed_items: Sequence[ParsedItem]) -> list[str]:
    """The group of each item, found by union-find over the queries and tools that items share."""
    parents: dict[_Link, _Link] = {}

    def root(link: _Link) -> _Link:
        while parents.setdefault(link, link) != link:
            parents[link] = parents[parents[link]]
            link = parents[link]
        return link

    linked = [(parsed.group, _links(parsed.item)) for parsed in parsed_items]
    for group, links in linked:
        if group is None:
            roots = {root(link) for link in links}
            parents.update(dict.fromkeys(roots, min(roots)))
    stated = {root(link): group for group, links in linked if group for link in links}
    firsts = [(group, root(links[0])) for group, links in linked]
    return [group or stated.get(first, first[1]) for group, first in firsts]


def _report_conflicts(conflicts: dict[str, list[ParsedItem]]) -> None:
    """Refuse a stated group that spans two splits, and warn of an inferred group that does."""
    for group, (first, second, *_) in conflicts.items():
        if first.group and second.group:
            raise InterpError(
                f"{second.place}: the group {group!r} is in {second.split} here and in "
                f"{first.split} at {first.place}. Give a group one split."
            )
    if conflicts:
        first, second, *_ = next(iter(conflicts.values()))
        warn(
            f"Items that share a query or a target tool are in different splits (such as "
            f"{first.place} and {second.place}), so held-out scores may be too good. "
            'Leave "split" out to keep them together.'
        )
