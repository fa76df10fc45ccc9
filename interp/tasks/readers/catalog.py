"""Reads the files that describe a deployed agent: its catalog of tools and its system prompt."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from interp.errors import InterpError
from interp.tasks.item import Tool
from interp.tasks.readers.coerce import as_key, check_depth
from interp.tasks.readers.files import located, open_text
from interp.tasks.readers.streaming import json_records
from interp.tasks.readers.tool_schemas import to_tools

_LONGEST_PROMPT = 4_000_000
_WRAPPERS = ("result", "tools", "functions")


def read_catalog(path: str | Path) -> tuple[Tool, ...]:
    """Read a JSON file of tool definitions, in OpenAI's format or as MCP's `tools/list` returns."""
    path, tools = Path(path).expanduser(), list[Tool]()
    with open_text(path) as file:
        for line, record in json_records(file, path):
            with located(f"{path}, line {line}"):
                check_depth(record)
                tools += (
                    tool for definition in _unwrapped(record) for tool in to_tools([definition])
                )
    if not tools:
        raise InterpError(f'{path} lists no tools. Save a list, or {{"tools": [...]}}, as JSON.')
    ((name, count),) = Counter(tool.name for tool in tools).most_common(1)
    if count > 1:
        raise InterpError(f"{path} has {count} tools named {name!r}. Rename or remove one.")
    return tuple(tools)


def read_system_prompt(path: str | Path) -> str:
    path = Path(path).expanduser()
    with open_text(path) as file:
        text = file.read(_LONGEST_PROMPT + 1)
    if not text.strip() or len(text) > _LONGEST_PROMPT:
        raise InterpError(f"{path} must hold a prompt of 1 to {_LONGEST_PROMPT:,} characters.")
    return text.strip()


def _unwrapped(record: Any) -> Iterator[Any]:
    """The tool definitions inside a record, which may wrap them as {"result": {"tools": [...]}}."""
    fields = {as_key(k): v for k, v in record.items()} if isinstance(record, dict) else {}
    inner = next((fields[key] for key in _WRAPPERS if key in fields), None)
    if inner is None or "name" in fields:
        yield record
    else:
        for member in inner if isinstance(inner, list) else [inner]:
            yield from _unwrapped(member)
