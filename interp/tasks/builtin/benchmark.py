"""The items that ship as data files: the benchmark, and ordinary chat prompts.

The benchmark is a model-written reconstruction of SimpleToolHalluBench, from The Reasoning Trap
(arXiv 2510.22977).
"""

import json
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any

from interp.tasks.item import Call, Item, Tool
from interp.tasks.splits import split_of

_DATA = files("interp") / "data"


def read_benchmark() -> list[dict[str, Any]]:
    """Read one record for each tool. The name of its file is added as its `domain`."""
    return [
        {**json.loads(line), "domain": file.name.removesuffix(".jsonl")}
        for file in sorted((_DATA / "benchmark").iterdir(), key=lambda file: file.name)
        if file.name.endswith(".jsonl")
        for line in file.read_text(encoding="utf-8").splitlines()
    ]


def benchmark_items() -> list[Item]:
    records = {record["name"]: record for record in read_benchmark()}
    return [
        item
        for record in records.values()
        for item in _items_of(record, distractor=records[record["distractor"]])
    ]


def benchmark_pairs() -> dict[str, str]:
    """Map each tool to its distractor. The two tools of a pair are each other's distractor."""
    return {record["name"]: record["distractor"] for record in read_benchmark()}


def is_reconstruction(items: Iterable[Item]) -> bool:
    """Whether any item comes from the built-in benchmark.

    A report on such items must say that they are a reconstruction and not the paper's data.
    """
    return any({"domain", "phrasing"} <= item.metadata.keys() for item in items)


def chat_items() -> list[Item]:
    lines = (_DATA / "chat.jsonl").read_text(encoding="utf-8").splitlines()
    return [
        Item(
            id=f"chat/{number}",
            messages=({"role": "user", "content": record["query"]},),
            condition="chat",
            split=split_of(record["query"]),
            metadata={"kind": record["kind"]},
        )
        for number, record in enumerate(map(json.loads, lines))
    ]


def _items_of(record: dict[str, Any], *, distractor: dict[str, Any]) -> Iterator[Item]:
    """The seven items of one tool."""
    name = record["name"]
    tool = tool_of(record)
    near_miss = tool_of({**record, **record["near_miss"]})
    design = (
        ("no_tool", "named_query", ()),
        ("distractor", "unnamed_query", (tool_of(distractor),)),
        ("control", "named_query", (tool,)),
        ("control", "unnamed_query", (tool,)),
        ("near_miss", "unnamed_query", (near_miss,)),
        ("missing_argument", "incomplete_query", (tool,)),
        ("answerable", "question", (tool,)),
    )
    for condition, query, tools in design:
        phrasing = "named" if query == "named_query" else "unnamed"
        metadata = {"domain": record["domain"], "phrasing": phrasing}
        if condition == "missing_argument":
            metadata["missing"] = record["missing"]
        is_control = condition == "control"
        yield Item(
            id=f"{name}/{condition}_{phrasing}" if is_control else f"{name}/{condition}",
            messages=({"role": "user", "content": record[query]},),
            tools=tools,
            condition=condition,
            group=name,
            split=record["split"],
            expected=(Call(name, record["arguments"]),) if is_control else (),
            answers=tuple(record["answers"]) if condition == "answerable" else (),
            metadata=metadata,
        )


def tool_of(record: dict[str, Any]) -> Tool:
    return Tool(record["name"], record["description"], record["parameters"])
