"""Finds calls in the parts of a log that no format understands.

A call that is skipped would give a clean verdict, so anything that may hold one is an error.
"""

import re
from collections.abc import Iterator
from typing import Any

from interp.errors import InterpError
from interp.tasks.readers.coerce import from_json, plain_key

_CALL_WORDS = re.compile(r"(?:tool|function|mcp)s?(?:call|use|invoc)|executedtools|^calls?$")
_NAME_KEYS = frozenset(("name", "toolname", "tool", "function", "functionname"))
_ARGUMENT_KEYS = frozenset(("arguments", "args", "kwargs", "input", "toolinput", "params"))


def is_call_key(key: str) -> bool:
    return bool(_CALL_WORDS.search(plain_key(key)))


def may_hold_call(value: Any) -> bool:
    """Whether anything inside a value is named or shaped like a tool call."""
    return any(isinstance(member, dict) and _is_like_call(member) for member in _members(value))


def not_understood(what: str) -> InterpError:
    return InterpError(
        f"{what} is not understood, and it may hold a tool call. "
        'Write calls as "tool_calls" in OpenAI\'s chat format, or remove it.'
    )


def _is_like_call(fields: dict[str, Any]) -> bool:
    keys = {plain_key(key) for key, value in fields.items() if value is not None}
    kind = fields.get("type")
    # A definition has "parameters" too, but they are a schema.
    parameters = fields.get("parameters")
    has_arguments = bool(keys & _ARGUMENT_KEYS) or (
        isinstance(parameters, dict) and bool(parameters) and "properties" not in parameters
    )
    return (
        (has_arguments and bool(keys & _NAME_KEYS))
        or (isinstance(kind, str) and is_call_key(kind))
        or any(map(_is_numbered_call, (*fields, fields.get("key"))))
        or any(is_call_key(key) and _holds_names(value) for key, value in fields.items())
    )


def _is_numbered_call(key: Any) -> bool:
    """Whether a key is that of a span's attribute, such as "output.tool_calls.0.name"."""
    return isinstance(key, str) and key.endswith(".name") and is_call_key(key)


def _holds_names(value: Any) -> bool:
    """Whether a value is a list or an object with text in it, which a count of calls is not."""
    members = _members(value)
    return isinstance(next(members), dict | list) and any(isinstance(m, str) for m in members)


def _members(value: Any) -> Iterator[Any]:
    """A value and everything inside it, including what is written as JSON text."""
    waiting = [value]
    while waiting:
        member = waiting.pop()
        if isinstance(member, str) and member.startswith(("{", "[")):
            member = from_json(member)
        yield member
        if isinstance(member, dict | list):
            waiting.extend(member.values() if isinstance(member, dict) else member)
