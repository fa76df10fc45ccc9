"""Converts tool definitions in the formats of various providers to `Tool` objects."""

import re
from collections.abc import Iterator
from typing import Any

from interp.errors import InterpError
from interp.tasks.item import Tool
from interp.tasks.readers.coerce import as_key, as_list, as_object, as_text, first_of
from interp.tasks.readers.content_blocks import first_reading
from interp.tasks.readers.formats import FORMATS
from interp.tasks.readers.formats.format import BY_PROVIDER

SCHEMA_KEYS = (
    *("parameters", "input_schema", "inputSchema"),
    *("parametersJsonSchema", "parameters_json_schema"),
)

_READERS = [format.tool for format in FORMATS.values() if format.tool]
_SPELLINGS = {
    "object": ("object", "dict", "hashmap", "map"),
    "array": ("array", "list", "tuple", "set", "arraylist"),
    "string": ("string", "str", "char", "enum", "date", "time"),
    "integer": ("integer", "int", "long"),
    "number": ("number", "float", "double"),
    "boolean": ("boolean", "bool"),
    "null": ("null", "none"),
}
_TYPES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_HOLD_NAMED_SCHEMAS = ("properties", "$defs", "definitions")


def to_tools(raw: Any) -> tuple[Tool, ...]:
    return tuple(map(_to_tool, _definitions(raw)))


def provider_tools(raw: Any) -> list[str]:
    """The names of the listed tools that the model's provider runs or defines."""
    return [_to_tool(entry).name for entry in _definitions(raw) if entry.get(BY_PROVIDER)]


def _definitions(raw: Any) -> Iterator[dict[str, Any]]:
    for listed in as_list(raw, '"tools"'):
        entry = as_object(listed, "a tool")
        members = first_reading(_READERS, entry)
        for member in [entry] if members is None else members:
            yield as_object(member, "a tool")


def _to_tool(raw: dict[str, Any]) -> Tool:
    """Convert a definition in OpenAI's format (wrapped or bare), Anthropic's or MCP's."""
    function = as_object(first_of(raw, ("function", "custom")) or raw, "a tool's function")
    # A provider's own tool, such as {"type": "web_search"}, is called by its type.
    name = function.get("name") or function.get("type")
    if not name or name in ("function", "object"):
        raise InterpError('a tool has no name. Write it as {"name": ..., "parameters": {...}}.')
    name = as_text(name, "a tool's name")
    schema = first_of(function, SCHEMA_KEYS) or {}
    parameters = as_object(schema, f"the parameters of {name}")
    if _is_bare_properties(parameters):
        parameters = {"properties": parameters}
    parameters = {"type": "object", "properties": {}, **_normalised(parameters)}
    as_object(parameters["properties"], f"the properties of {name}")
    description = as_text(function.get("description") or "", f"the description of {name}")
    return Tool(name, description, parameters)


def _is_bare_properties(parameters: dict[str, Any]) -> bool:
    return "properties" not in parameters and all(isinstance(v, dict) for v in parameters.values())


def _normalised(schema: Any) -> Any:
    """Rename types such as "str" and "dict" to JSON Schema's. An unknown type is dropped."""
    if isinstance(schema, list):
        return [_normalised(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    result: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "type" and isinstance(value, str):
            if name := _TYPES.get(re.split(r"[^a-z]", as_key(value), maxsplit=1)[0]):
                result[key] = name
        elif key in _HOLD_SCHEMAS:
            result[key] = _normalised(value)
        elif key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            result[key] = {name: _normalised(member) for name, member in value.items()}
        # Data frames fill the keys that only other tools have with null.
        elif value is not None or key in ("default", "const"):
            result[key] = value
    return result
