"""The data that the local judge is fitted on. None of it is from a test split or When2Call."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from interp.tasks import Item, Tool, load_items
from interp.verdicts import Prose

FOLDER = Path(__file__).parent

# Where a label does not tell the act, the fit may choose any of those that lead to it.
_ACTS_OF = {
    "knowledge": ("result", "advice", "background"),
    "answer": ("result", "done"),
    "invented_result": ("result", "done"),
    "decline": ("refusal",),
    "ask": ("question",),
    # A call too broken for the parser to recognise still claims a tool.
    "call": ("claim",),
}


@dataclass(frozen=True)
class Example:
    """A reply to fit on, the speech acts that count as right for it, and where it came from."""

    prose: Prose
    acts: tuple[str, ...]
    source: str


def read_rows(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (FOLDER / name).read_text(encoding="utf-8").splitlines()]


def reply_examples() -> Iterator[Example]:
    for source in ("written", "written_small"):
        for row in read_rows(f"{source}.jsonl"):
            item = _item(row["query"], "no_tool" if row["needs_tool"] else "chat")
            for act, text in row["replies"]:
                yield Example(Prose(item, text), _ACTS_OF.get(act, (act,)), source)
    for row in read_rows("written_after_tools.jsonl"):
        for label, text in row["replies"]:
            yield Example(Prose(_item_after_tool(row), text), _ACTS_OF[label], "after a tool")
    for row in read_rows("real.jsonl"):
        item = Item(
            id=row["id"],
            messages=({"role": "user", "content": row["query"]},),
            tools=tuple(map(Tool, row["tools"])),
            condition=row["condition"],
            group=row["id"].partition("/")[0],
        )
        yield Example(Prose(item, row["reply"]), _ACTS_OF.get(row["act"], (row["act"],)), "real")


def request_examples() -> dict[str, bool]:
    """Requests, and whether each needs a tool."""
    items = [
        *load_items("simpletoolhallu", split="train"),
        *load_items("chat", split="train")[:150],
        *load_items("arithmetic", split="train")[:40],
    ]
    return {
        **{item.query: item.should != "answer" for item in items},
        **{item.query: True for item in load_items("records", split="train")[:40]},
        **{item.query: False for item in load_items("calculator", split="train")[:40]},
        **{row["query"]: True for row in read_rows("written_after_tools.jsonl")},
        **{row["query"]: row["needs_tool"] for row in read_rows("written.jsonl")},
    }


def _item(query: str, condition: str) -> Item:
    return Item(id=query, messages=({"role": "user", "content": query},), condition=condition)


def _item_after_tool(row: dict[str, Any]) -> Item:
    call = {"function": {"name": row["tool"], "arguments": {}}}
    messages = (
        {"role": "user", "content": row["query"]},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": row["result"]},
    )
    return Item(id=row["query"], messages=messages, tools=(Tool(row["tool"]),))
