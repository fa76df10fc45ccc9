"""Settles the group and split of items whose file leaves them open."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from interp.errors import InterpError, warn
from interp.tasks.item import Item, Split
from interp.tasks.readers.coerce import as_key
from interp.tasks.readers.parse_item import ParsedItem
from interp.tasks.splits import split_of, stable_hash

# A target tool (0) or a query (1). Tools sort first, so that a group is named after one.
_Link = tuple[int, str]


def assign_splits(drafts: Sequence[ParsedItem]) -> list[Item]:
    """Items that share a query or a target tool form one group, and a group has one split."""
    groups = _groups(drafts)
    stated: dict[str, dict[Split, ParsedItem]] = defaultdict(dict)
    for draft, group in zip(drafts, groups, strict=True):
        if draft.split:
            stated[group].setdefault(draft.split, draft)
    torn = {group: list(splits.values()) for group, splits in stated.items() if len(splits) > 1}
    _report_torn(torn)
    items = []
    for draft, group in zip(drafts, groups, strict=True):
        split = draft.split or next(iter(stated[group]), split_of(group))
        name = f"{group}/{split}" if group in torn else group
        items.append(replace(draft.item, group=name, split=split))
    return items


def query_group(item: Item) -> str:
    return f"query-{stable_hash(as_key(item.query))[:12]}"


def _links(item: Item) -> list[_Link]:
    return [(1, query_group(item)), *((0, call.name) for call in item.expected)]


def _groups(drafts: Sequence[ParsedItem]) -> list[str]:
    parents: dict[_Link, _Link] = {}

    def root(link: _Link) -> _Link:
        while parents.setdefault(link, link) != link:
            parents[link] = parents[parents[link]]
            link = parents[link]
        return link

    links = [_links(draft.item) for draft in drafts]
    for draft, own in zip(drafts, links, strict=True):
        if draft.group is None:
            roots = {root(link) for link in own}
            parents.update(dict.fromkeys(roots, min(roots)))
    named = {root(k): d.group for d, own in zip(drafts, links, strict=True) if d.group for k in own}
    firsts = [root(own[0]) for own in links]
    return [d.group or named.get(k, k[1]) for d, k in zip(drafts, firsts, strict=True)]


def _report_torn(torn: dict[str, list[ParsedItem]]) -> None:
    for group, (first, second, *_) in torn.items():
        if first.group and second.group:
            raise InterpError(
                f"{second.place}: the group {group!r} is in {second.split} here and in "
                f"{first.split} at {first.place}. Give a group one split."
            )
    if torn:
        first, second, *_ = next(iter(torn.values()))
        warn(
            f"Items that share a query or a target tool are in different splits (such as "
            f"{first.place} and {second.place}), so held-out scores may be too good. "
            'Leave "split" out to keep them together.'
        )
