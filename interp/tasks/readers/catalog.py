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
from interp.tasks.readers.tool_schemas import SCHEMA_KEYS, to_tools

_LONGEST_PROMPT = 4_000_000
_WRAPPERS = ("result", "toolconfig")
_LISTS = ("tools", "functions")


def read_catalog(path: str | Path) -> tuple[Tool, ...]:
    """Read a JSON file of tool definitions, in any log format or as MCP's `tools/list` returns."""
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
    keys = _LISTS if "name" in fields else (*_WRAPPERS, *_LISTS)
    inner = next((fields[key] for key in keys if key in fields), None)
    # A catalog may have a name of its own, so only a schema marks a record as one tool.
    is_tool = any(as_key(key) in fields for key in SCHEMA_KEYS)
    if is_tool or not isinstance(inner, list | dict):
        if not is_tool and "name" in fields:
            _check_lists_no_tools(fields)
        yield record
    else:
        for member in inner if isinstance(inner, list) else [inner]:
            yield from _unwrapped(member)


def _check_lists_no_tools(fields: dict[str, Any]) -> None:
    for key, value in fields.items():
        members = value if isinstance(value, list) else []
        if any(isinstance(m, dict) and m.keys() & {"function", *SCHEMA_KEYS} for m in members):
            raise InterpError(f'the tools are under the key {key!r:.60}. Rename it to "tools".')
