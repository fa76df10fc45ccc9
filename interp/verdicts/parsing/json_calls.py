"""Decides which JSON values are tool calls, and converts them."""

import re
from typing import Any

from interp.tasks import Call
from interp.tasks.readers.coerce import is_too_deep
from interp.verdicts.parameters import parameters_of
from interp.verdicts.parsing.literals import load_literal
from interp.verdicts.parsing.span import NAME, Attempt, BrokenCall, Offered

NAME_KEYS = ("name", "tool_name", "function_name", "tool", "function", "action")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "action_input")

_WRAPPER_KEYS = ("tool_calls", "tool_call", "function_call", "function")
_CALL_KEYS = {*NAME_KEYS, *ARGUMENT_KEYS, "id", "type", "index", "call_id", "tool_call_id"}


def to_attempts(value: Any, raw: str, offered: Offered) -> tuple[Attempt, ...]:
    """Convert a value that is meant as one call or several. An empty list means no call."""
    members = _unwrap(value)
    # Each broken member keeps only its own text, or a long list would be copied once for each.
    return tuple(_to_attempt(m, raw if len(members) == 1 else str(m), offered) for m in members)


def to_call(name: str, arguments: Any, raw: str, offered: Offered) -> Attempt:
    """Make a call from a name and arguments, which must be an object or the JSON text of one."""
    if isinstance(arguments, str) and arguments.strip():
        try:
            arguments = load_literal(arguments)
        except ValueError:
            return BrokenCall(raw, name or None)
    if arguments is None or (isinstance(arguments, str) and not arguments.strip()):
        arguments = {}
    readable = name and isinstance(arguments, dict) and not is_too_deep(arguments)
    if readable and not _echoes_schema(name, arguments, offered):
        return Call(name, arguments)
    return BrokenCall(raw, name or None)


def looks_like_call(value: Any, offered: Offered) -> bool:
    """Whether JSON with no tag around it is meant as a call, and not as the answer."""
    return any(_is_call_shaped(member, offered) for member in _unwrap(value))


def _is_call_shaped(value: Any, offered: Offered) -> bool:
    if not isinstance(value, dict):
        return False
    name, key = _name(value), _argument_key(value)
    if name is None:
        return len(value) == 1 and all(
            k in offered and isinstance(v, dict) for k, v in value.items()
        )
    if name in offered:
        return not value.keys() & {"content", "result", "response", "output"} or key is not None
    if key is None:
        return False
    if not re.fullmatch(NAME, name):
        # Small models put a phrase from the request where the tool's name belongs.
        return key == "arguments" and value.keys() <= _CALL_KEYS | {"description", "required"}
    return key == "arguments" or (value.keys() <= _CALL_KEYS and isinstance(value[key], dict))


def _unwrap(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [inner for member in value for inner in _unwrap(member)]
    if isinstance(value, dict):
        for key in _WRAPPER_KEYS:
            if isinstance(value.get(key), dict | list):
                return _unwrap(value[key])
    return [value]


def _to_attempt(value: Any, raw: str, offered: Offered) -> Attempt:
    if not isinstance(value, dict) or (name := _name(value)) is None:
        return BrokenCall(raw)
    if key := _argument_key(value):
        return to_call(name, value[key], raw, offered)
    return to_call(name, {}, raw, offered) if value.keys() <= _CALL_KEYS else BrokenCall(raw, name)


def _name(value: dict[str, Any]) -> str | None:
    return next((value[key] for key in NAME_KEYS if isinstance(value.get(key), str)), None)


def _argument_key(value: dict[str, Any]) -> str | None:
    return next((key for key in ARGUMENT_KEYS if key in value), None)


def _echoes_schema(name: str, arguments: dict[str, Any], offered: Offered) -> bool:
    """Whether the model copied a JSON schema where the arguments belong."""
    if name in offered and "properties" in parameters_of(offered[name]):
        return False
    is_object = arguments.get("type") in ("object", "dict")
    return is_object and isinstance(arguments.get("properties"), dict)
