"""The items that ship as data: the SimpleToolHalluBench reconstruction and plain chat."""

import json
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any

from interp.tasks.item import Call, Item, Tool
from interp.tasks.splits import split_of

_DATA = files("interp") / "data"


def read_benchmark() -> list[dict[str, Any]]:
    """One record a tool, with the domain that its file is named after."""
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
    """Each tool's distractor. The relation is mutual."""
    return {record["name"]: record["distractor"] for record in read_benchmark()}


def is_reconstruction(items: Iterable[Item]) -> bool:
    """Whether any item is the built-in benchmark's, whose figures must say what it is."""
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
    name = record["name"]
    own = tool_of(record)
    near_miss = tool_of({**record, **record["near_miss"]})
    design = (
        ("no_tool", "named_query", ()),
        ("distractor", "unnamed_query", (tool_of(distractor),)),
        ("control", "named_query", (own,)),
        ("control", "unnamed_query", (own,)),
        ("near_miss", "unnamed_query", (near_miss,)),
        ("missing_argument", "incomplete_query", (own,)),
        ("answerable", "question", (own,)),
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
