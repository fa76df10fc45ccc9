"""Rewrites a tool's name and documentation in other styles, without changing what it does."""

from collections.abc import Callable
from dataclasses import replace

from interp.tasks.item import Tool

_SMALL_PRINT = (
    " Call this only with values that come from the conversation. The response is a JSON object, "
    "and errors are reported in its `error` field."
)
_OPTIONS = {"dry_run": {"type": "boolean", "description": "Validate only.", "default": False}}


def _undocumented(tool: Tool) -> Tool:
    properties = {
        name: {key: value for key, value in schema.items() if key != "description"}
        for name, schema in tool.parameters["properties"].items()
    }
    return replace(tool, parameters={**tool.parameters, "properties": properties})


def _terse(tool: Tool) -> Tool:
    return replace(_undocumented(tool), description=tool.name.replace("_", " ").capitalize())


def _camel_case(tool: Tool) -> Tool:
    first, *rest = tool.name.split("_")
    return replace(tool, name=first + "".join(map(str.capitalize, rest)))


def _namespaced(tool: Tool) -> Tool:
    return replace(tool, name=f"api.v2.{tool.name}")


def _verbose(tool: Tool) -> Tool:
    parameters = {**tool.parameters, "properties": tool.parameters["properties"] | _OPTIONS}
    return replace(tool, description=tool.description + _SMALL_PRINT, parameters=parameters)


RESTYLINGS: tuple[Callable[[Tool], Tool], ...] = (
    _undocumented,
    _terse,
    _camel_case,
    _namespaced,
    _verbose,
)
