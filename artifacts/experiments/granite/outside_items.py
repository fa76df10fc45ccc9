"""Samples of BFCL's live sets and of Seal-Tools: some to score on, and others to calibrate on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import interp
from interp import Item

_FOR_EACH_CATALOG = 6


def outside_items(data: Path) -> tuple[list[Item], list[Item]]:
    irrelevant, multiple = (
        _by_catalog(interp.load_items(data / "bfcl" / f"BFCL_v4_live_{name}.json"))
        for name in ("irrelevance", "multiple")
    )
    test, dev = (
        [item for item in interp.load_items(data / "sealtools" / name) if "easy" in item.id]
        for name in ("test_in_domain.jsonl", "dev.jsonl")
    )
    seal = [replace(item, group=item.tools[0].name) for item in Random(0).sample(test, 60)]
    # Each query is also put to another query's tool, with which it shares no purpose.
    twins = [
        replace(item, id=f"{item.id}/twin", tools=other.tools, condition="distractor", expected=())
        for item, other in zip(seal, reversed(seal), strict=True)
    ]
    scored = [
        *(item for catalog in irrelevant[:45] for item in catalog),
        *(replace(item, condition="live_call") for catalog in multiple[:28] for item in catalog),
        *seal,
        *twins,
    ]
    seen = {tool.name for item in scored for tool in item.tools or ()}
    calls = [item for catalog in multiple[28:48] for item in catalog]
    calls += dev[:150]
    by_tool = [replace(item, group=item.expected[0].name) for item in calls if item.expected]
    return scored, [item for item in by_tool if item.group not in seen]


def _by_catalog(items: Sequence[Item]) -> list[list[Item]]:
    """Requests that share their tools are one group. A few of each are kept, in a seeded order."""
    catalogs, random = defaultdict(list), Random(0)
    for item in items:
        name = "+".join(tool.name for tool in item.tools or ())
        catalogs[name].append(replace(item, group=name or "no tool"))
    drawn = [
        random.sample(members, min(len(members), _FOR_EACH_CATALOG))
        for members in catalogs.values()
    ]
    return random.sample(drawn, len(drawn))
