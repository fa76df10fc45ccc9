"""Adds unrelated tools to benchmark items, since a real agent's prompt offers many tools."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from interp.errors import InterpError
from interp.tasks.builtin.benchmark import read_benchmark, tool_of
from interp.tasks.item import Item
from interp.tasks.splits import stable_hash


def with_extra_tools(items: Sequence[Item], count: int, seed: int) -> list[Item]:
    """Make each item that offers one tool offer `count` tools.

    The added tools come from the item's own split and from other domains. A tool and its distractor
    get the same added tools and the same position among them. A control item and its distractor
    item therefore still differ in exactly one tool.
    """
    records = sorted(read_benchmark(), key=lambda record: stable_hash(f"{seed}/{record['name']}"))
    by_name = {record["name"]: record for record in records}

    def extended(item: Item) -> Item:
        pair = (by_name[item.group], by_name[by_name[item.group]["distractor"]])
        domains = {record["domain"] for record in pair}
        usable = (r for r in records if r["split"] == item.split and r["domain"] not in domains)
        others = list(map(tool_of, islice(usable, count - 1)))
        if len(others) < count - 1:
            raise InterpError(
                f"The {item.split} split has only {len(others) + 1} tools to offer with "
                f"{item.group}. Offer fewer."
            )
        slot = int(stable_hash(f"{seed}/{min(record['name'] for record in pair)}/slot"), 16) % count
        return replace(item, tools=(*others[:slot], *(item.tools or ()), *others[slot:]))

    return [extended(item) if item.tools else item for item in items]
