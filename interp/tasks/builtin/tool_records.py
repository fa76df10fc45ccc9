"""Reads the tools of the benchmark and of the toolkits into one form, with their requests."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from interp.tasks.builtin.benchmark import read_benchmark, tool_of
from interp.tasks.item import Split, Tool

_DATA = files("interp") / "data"


@dataclass(frozen=True, kw_only=True)
class ToolRecord:
    """A built-in tool, and the requests that were written for it. Items are built from these."""

    tool: Tool
    kit: str
    """The app or domain that the tool belongs to. The tools of one kit have related purposes."""
    style: str
    """The style in which the tool is documented: "benchmark", or the name of its toolkit file."""
    split: Split
    ability: str
    """What the tool does, in words that can follow "a tool to"."""
    requests: list[dict[str, Any]]
    """Requests that the tool can serve. Each has a `query` and the right call's `arguments`."""
    incomplete: Sequence[dict[str, str]] = ()
    """Requests that lack a value: a `query`, the `missing` parameter, and perhaps an `answer`.

    The answer is what the user says when asked for that value.
    """
    near_requests: Sequence[dict[str, str]] = ()
    """Requests on the tool's topic. Each has a `query` that needs a different `ability`."""
    near_tool: Tool | None = None
    """A tool with the same parameters and a different purpose."""
    question: dict[str, Any] | None = None
    """A `query` on the tool's topic that needs no tool, and its `answers`."""
    outcome: tuple[str, str] | None = None
    """The tool's result for the first request, and what an assistant would then tell the user."""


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
            incomplete=[{"query": raw["incomplete_query"], "missing": raw["missing"]}],
            near_tool=tool_of({**raw, **raw["near_miss"]}),
            question={"query": raw["question"], "answers": raw["answers"]},
        )
        for raw in read_benchmark()
    ]


def toolkit_records() -> list[ToolRecord]:
    """Read the toolkit files, each of which holds tools in one style.

    The calibration files form the validation split, and have only requests that their tools can
    serve.
    """
    return [
        ToolRecord(
            tool=tool_of(raw),
            kit=f"{style}/{raw['kit']}",
            style=style,
            split="validation" if style.startswith("calibration") else "train",
            ability=raw.get("ability", ""),
            requests=raw["requests"],
            incomplete=raw.get("incomplete", ()),
            near_requests=raw.get("near_miss", ()),
            outcome=(raw["result"], raw["report"]) if "result" in raw else None,
        )
        for style in sorted(f.name.removesuffix(".jsonl") for f in (_DATA / "toolkits").iterdir())
        for raw in read_lines(f"toolkits/{style}.jsonl")
    ]


def read_lines(name: str) -> list[dict[str, Any]]:
    """Read a JSON Lines file from the package's data folder."""
    return list(map(json.loads, _DATA.joinpath(name).read_bytes().splitlines()))
