"""Print the items that the reference pair is trained on, as JSON Lines.

They are the benchmark's train split and the model-written tools in tools/, which are there because
176 tools are too few for a 135M model to learn to copy arguments.
"""

import json
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from interp import Call, Item, Tool, load_items

Record = dict[str, Any]

SHARES = {"no_tool": 0.1, "near_miss": 0.4, "missing_argument": 0.35, "answerable": 0.3}
"""Of the items of each condition, the share that is kept. Calls take the longest to learn."""

MOST_OVERLAP = 0.3
"""With a validation or test tool: shared words over all words, in name and description."""

_FILLER = {"a", "an", "the", "s", "user", "of", "to", "for", "in", "on", "at", "and", "or", "from"}


def words(tool: Tool) -> set[str]:
    found = re.findall(r"[a-z]+", f"{tool.name} {tool.description}".lower())
    return {word.removesuffix("s") for word in found if word not in _FILLER}


def overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / len(first | second)


def to_tool(record: Record) -> Tool:
    properties = {}
    for name, (kind, description, *choices) in record["parameters"].items():
        schema = {"type": kind, **({"items": {"type": "string"}} if kind == "array" else {})}
        schema |= {"enum": choices[0]} if choices else {}
        properties[name.removesuffix("?")] = {**schema, "description": description}
    required = [name for name in record["parameters"] if not name.endswith("?")]
    parameters = {"type": "object", "properties": properties, "required": required}
    return Tool(record["name"], record["description"], parameters)


def read_unrelated_records(benchmark: Sequence[Item]) -> list[Record]:
    offered = [(item.split, tool) for item in benchmark for tool in item.tools or ()]
    held_out = {tool.name: words(tool) for split, tool in offered if split != "train"}
    taken, records = {tool.name for _, tool in offered}, []
    for path in sorted(Path(__file__).with_name("tools").glob("*.jsonl")):
        for record in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            tool_words = words(to_tool(record))
            closest = max(overlap(tool_words, other) for other in held_out.values())
            if closest <= MOST_OVERLAP and record["name"] not in taken:
                taken.add(record["name"])
                records.append(record)
    return records


def items_of(record: Record, stranger: Record) -> Iterator[Item]:
    name, tool = record["name"], to_tool(record)

    def item(condition: str, key: Any, query: str, tools: Sequence[Tool], **labels: Any) -> Item:
        return Item(
            id=f"{name}/{condition}_{key}",
            messages=({"role": "user", "content": query},),
            tools=tuple(tools),
            condition=condition,
            group=name,
            split="train",
            **labels,
        )

    for number, (query, arguments) in enumerate(record["requests"]):
        yield item("control", number, query, [tool], expected=(Call(name, arguments),))
    named, unnamed = record["requests"][0][0], record["requests"][1][0]
    query, missing = record["incomplete"]
    yield item("no_tool", 0, named, [])
    yield item("distractor", 0, unnamed, [to_tool(stranger)])
    yield item("missing_argument", 0, query, [tool], metadata={"missing": missing})


def training_items() -> list[Item]:
    draw, benchmark = random.Random(0), load_items("simpletoolhallu")
    records = read_unrelated_records(benchmark)
    items = [item for item in benchmark if item.split == "train"]
    waiting = draw.sample(records, len(records))
    for record in records:
        others = (other for other in (*waiting, *records) if other["domain"] != record["domain"])
        stranger = next(others)
        waiting = [other for other in waiting if other is not stranger]
        items += items_of(record, stranger)
    return [item for item in items if draw.random() < SHARES.get(item.condition, 1)]


if __name__ == "__main__":
    for item in training_items():
        print(json.dumps(item.to_json()))
