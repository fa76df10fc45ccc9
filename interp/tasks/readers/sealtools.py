"""Reads Seal-Tools, which has queries and calls in one file, and tools in tool.jsonl beside it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from interp.errors import InterpError
from interp.tasks.readers.coerce import as_list, as_object, as_text
from interp.tasks.readers.files import located, read_records

_EARLIER_RESULT = "API_call_"


def read_tools(beside: Path) -> dict[str, dict[str, Any]]:
    if not (path := beside.with_name("tool.jsonl")).is_file():
        raise InterpError(f"Seal-Tools lists its tools in tool.jsonl. Put that file at {path}.")
    tools = {}
    for record in read_records(path):
        with located(record.place):
            name = as_text(record.fields.get("api_name"), '"api_name"')
            tools[name] = {
                "name": name,
                "description": record.fields.get("api_description"),
                "parameters": {
                    "type": "object",
                    "properties": as_object(record.fields.get("parameters", {}), '"parameters"'),
                    "required": as_list(record.fields.get("required"), '"required"'),
                },
            }
    return tools


def to_chat_format(fields: dict[str, Any], tools: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Convert a query to a record that offers the tools which its calls use.

    Only the calls that need no earlier call's result are expected, since the item is a single turn.
    """
    calls: list[dict[str, Any]] = [
        {
            "name": as_text(call.get("api"), 'a call\'s "api"'),
            "arguments": as_object(call.get("parameters", {}), 'a call\'s "parameters"'),
        }
        for call in (as_object(raw, "a call") for raw in as_list(fields["calling"], '"calling"'))
    ]
    names = list(dict.fromkeys(call["name"] for call in calls))
    if unknown := [name for name in names if name not in tools]:
        raise InterpError(f"tool.jsonl has no tool {unknown[0]!r}. Use the one published with it.")
    return {
        **{key: fields[key] for key in ("id", "query") if key in fields},
        "tools": [tools[name] for name in names],
        "condition": "control",
        "expected": [call for call in calls if _EARLIER_RESULT not in str(call["arguments"])],
    }
