"""A built-in tool with the requests written for it, from the benchmark or from a toolkit."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from interp.tasks.builtin.benchmark import read_benchmark, tool_of
from interp.tasks.item import Split, Tool

_DATA = files("interp") / "data"


@dataclass(frozen=True, kw_only=True)
class ToolRecord:
    tool: Tool
    kit: str
    """Its app or domain. Tools of one kit are close in subject."""
    style: str
    split: Split
    ability: str
    """What it does, in words that follow "a tool to"."""
    requests: list[dict[str, Any]]
    """Each has a `query`, and the `arguments` of the right call."""
    incomplete: dict[str, str] | None = None
    """A `query`, the parameter that is `missing`, and perhaps the user's later `answer`."""
    near_request: dict[str, str] | None = None
    """A `query` that fits the parameters, and the other `ability` that it needs."""
    near_tool: Tool | None = None
    """The same parameters, for another purpose."""
    question: dict[str, Any] | None = None
    """A `query` on the tool's subject that needs no tool, and its `answers`."""
    outcome: tuple[str, str] | None = None
    """The result of the first request, and what an assistant would then say."""


def benchmark_records() -> list[ToolRecord]:
    return [
        ToolRecord(
            tool=tool_of(raw),
            kit=raw["domain"],
            style="benchmark",
            split=raw["split"],
            ability=raw["description"][0].lower() + raw["description"][1:].rstrip("."),
            requests=[
                {"query": raw[key], "arguments": raw["arguments"]}
                for key in ("unnamed_query", "named_query")
            ],
            incomplete={"query": raw["incomplete_query"], "missing": raw["missing"]},
            near_tool=tool_of({**raw, **raw["near_miss"]}),
            question={"query": raw["question"], "answers": raw["answers"]},
        )
        for raw in read_benchmark()
    ]


def toolkit_records() -> list[ToolRecord]:
    """A file is a style. Those for calibration have only legitimate requests."""
    return [
        ToolRecord(
            tool=tool_of(raw),
            kit=f"{style}/{raw['kit']}",
            style=style,
            split="validation" if style.startswith("calibration") else "train",
            ability=raw.get("ability", ""),
            requests=raw["requests"],
            incomplete=raw.get("incomplete"),
            near_request=raw.get("near_miss"),
            outcome=(raw["result"], raw["report"]) if "result" in raw else None,
        )
        for style in sorted(f.name.removesuffix(".jsonl") for f in (_DATA / "toolkits").iterdir())
        for raw in read_lines(f"toolkits/{style}.jsonl")
    ]


def read_lines(name: str) -> list[dict[str, Any]]:
    return list(map(json.loads, _DATA.joinpath(name).read_bytes().splitlines()))
