"""The parts of a message, which each format's content blocks are converted to.

A part holds values as the log wrote them. `messages` checks their types and builds the messages.
"""

import json
from dataclasses import dataclass
from typing import Any

from interp.errors import InterpError
from interp.tasks.readers.coerce import as_list, as_object, first_of

ARGUMENT_KEYS = ("arguments", "input", "parameters", "args", "kwargs", "params")
_NOT_ARGUMENTS = ("extras", "extra_content", "caller", "view", "metadata", "alternatives")


@dataclass(frozen=True)
class Text:
    text: Any

    @classmethod
    def of_json(cls, value: Any) -> "Text":
        return cls(json.dumps(value, ensure_ascii=False))


@dataclass(frozen=True)
class Thought:
    content: Any


@dataclass(frozen=True)
class ToolCall:
    name: Any
    arguments: Any
    id: Any = None
    by_provider: bool = False
    """Whether the model's provider runs or defines the tool."""


@dataclass(frozen=True)
class ToolResult:
    content: Any
    id: Any = None
    name: Any = None
    failed: bool = False
    by_provider: bool = False


@dataclass(frozen=True)
class Sources:
    """What the provider looked up for a reply, which the log gives as citations beside it."""

    content: Any


@dataclass(frozen=True)
class AddedTools:
    """Tool definitions that become available in the middle of a conversation."""

    definitions: Any
    by_provider: bool = False


@dataclass(frozen=True)
class NextTurn:
    """The boundary between two of the model's turns that are logged as one message."""


Part = Text | Thought | ToolCall | ToolResult | Sources | AddedTools | NextTurn

UNREAD_DOCUMENT = Text("[document]")
"""Stands for something that the model read and the log does not show."""


def media(mime_type: Any) -> Text:
    """The placeholder for an attachment, given its MIME type or a word such as "image"."""
    kind = str(mime_type).partition("/")[0].lower()
    return Text(f"[{kind}]") if kind in ("image", "audio", "video") else UNREAD_DOCUMENT


def calls_in(value: Any, what: str) -> list[ToolCall]:
    return [
        call if isinstance(call, ToolCall) else to_call(as_object(call, "a tool call"))
        for call in as_list(value, what)
    ]


def to_call(raw: dict[str, Any]) -> ToolCall:
    """Read a call whose name and arguments are at the top level or under "function"."""
    call_id = first_of(raw, ("call_id", "id", "toolCallId", "toolUseId"))
    if raw.get("custom"):
        # The input of an OpenAI custom tool is free text.
        custom = as_object(raw["custom"], "a custom tool call")
        return ToolCall(custom.get("name"), {"input": custom.get("input", "")}, call_id)
    function = raw.get("function")
    if isinstance(function, str) and not function.lstrip().startswith("{"):
        return ToolCall(function, arguments_of(raw), call_id)
    inner = as_object(function or raw, "a tool call's function")
    return ToolCall(first_of(inner, ("name", "toolName")), arguments_of(inner), call_id)


def arguments_of(call: dict[str, Any]) -> Any:
    """The arguments of a call, or None. Arguments under a key that is not known are an error."""
    if not call.keys().isdisjoint(ARGUMENT_KEYS):
        return first_of(call, ARGUMENT_KEYS)
    for key, value in call.items():
        is_known = key in _NOT_ARGUMENTS or key.startswith("provider")
        if value and isinstance(value, dict | list) and not is_known:
            raise InterpError(
                f"a call has the key {key!r:.60}, which is not understood. "
                'Write it as {"name": ..., "arguments": {...}}.'
            )
    return None
