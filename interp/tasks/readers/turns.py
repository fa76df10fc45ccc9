"""Reads each logged message as a role and a list of parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from interp.errors import InterpError
from interp.tasks.readers.coerce import as_list, as_object, first_of, from_json, type_of, without
from interp.tasks.readers.content_blocks import to_parts, to_text
from interp.tasks.readers.formats import FORMATS
from interp.tasks.readers.formats.format import SAME_TURN, Fields
from interp.tasks.readers.message_parts import (
    AddedTools,
    Part,
    Text,
    Thought,
    ToolCall,
    ToolResult,
    calls_in,
)
from interp.tasks.readers.stray_calls import is_call_key, may_hold_call, not_understood

_ROLE_NAMES = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "chatgpt", "model", "bot", "ai", "bing", "bard"),
    "function_call": ("function_call", "tool_call"),
    "tool": ("tool", "function", "observation", "ipython", "function_response", "tool_response"),
}
ROLES = {name: role for role, names in _ROLE_NAMES.items() for name in names}
CONTENT_KEYS = ("content", "value", "parts", "text")
CALL_KEYS = ("tool_calls", "function_call")
FINISH_KEYS = ("finish_reason", "stop_reason", "finishReason", "stopReason")

_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_CUT_OFF = ("max_tokens", "max_output_tokens", "model_context_window_exceeded", "model_length")
_READERS = [format.message for format in FORMATS.values() if format.message]


@dataclass
class Turn:
    """One message of a log, whose role is "system", "user", "assistant" or "tool"."""

    role: str
    parts: list[Part]
    finish_reason: Any = None
    is_piece: bool = False
    """Whether it belongs with the assistant's messages next to it."""


def to_turns(raw: Any, default_role: str | None = None) -> list[Turn]:
    turns: list[Turn] = []
    for message in as_list(raw, '"messages"'):
        turn = to_turn(as_object(message, "a message"), default_role)
        last = turns[-1] if turns else None
        if last and last.role == turn.role == "assistant" and (last.is_piece or turn.is_piece):
            last.parts += turn.parts
            last.finish_reason, last.is_piece = turn.finish_reason, turn.is_piece
        else:
            turns.append(turn)
    return turns


def to_turn(raw: Fields, default_role: str | None = None) -> Turn:
    if raw.get("message") and ("role" not in raw or isinstance(raw["message"], dict)):
        inner = as_object(raw["message"], '"message"')
        raw = {key: value for key, value in raw.items() if key != "message"} | inner
    message = raw
    for read in _READERS:
        message = read(message) or message
    speaker = first_of(message, ("role", "from")) or default_role
    role = ROLES.get(str(speaker).strip().lower())
    key = _content_key(message)
    content = message.get(key)
    if role is None:
        if speaker is None and type_of(message):
            raise not_understood(f"a message of the type {type_of(message)!r:.60}")
        raise InterpError(
            f"a message has the role {speaker!r:.60}. Use system, user, assistant or tool."
        )
    if role == "assistant":
        return _model_turn(message, key)
    if role == "function_call":
        return Turn("assistant", _sharegpt_call(content))
    if role == "tool":
        return Turn(role, _tool_parts(message, content))
    if content is None:
        raise InterpError(f'a {role} message has no "content". Add its text.')
    parts = list(to_parts(content))
    if any(isinstance(part, ToolCall) for part in parts):
        raise InterpError(f"a {role} message holds a tool call. Give it the role assistant.")
    return Turn(role, parts)


def _content_key(message: Fields) -> str:
    """The key that holds the content. A UI message may repeat the text of its parts."""
    if message.get("parts") and not isinstance(message.get("content"), list):
        return "parts"
    return next((key for key in CONTENT_KEYS if message.get(key) is not None), "content")


def _model_turn(message: Fields, content_key: str) -> Turn:
    listed = [call for key in CALL_KEYS for call in calls_in(message.get(key), f'"{key}"')]
    # LangChain lists the calls that are also among the provider's blocks.
    known = [(call.id, call.name) for call in listed if call.id]
    parts = [
        part
        for part in to_parts(message.get(content_key), from_model=True)
        if not (isinstance(part, ToolCall) and (part.id, part.name) in known)
    ]
    if reasoning := first_of(message, _REASONING_KEYS):
        parts = [Thought(reasoning), *(part for part in parts if not isinstance(part, Thought))]
    if message.get("refusal") and not to_text(parts):
        parts += to_parts(message["refusal"])
    parts = [*listed, *parts]
    rest = without(message, content_key, *CALL_KEYS, *_REASONING_KEYS, "role", "logprobs")
    parts += _other_parts(rest, has_calls=any(isinstance(part, ToolCall) for part in parts))
    finish = first_of(message, FINISH_KEYS)
    finish = "length" if str(finish).lower() in _CUT_OFF else finish
    return Turn("assistant", parts, finish, bool(message.get(SAME_TURN)))


def _other_parts(rest: Fields, *, has_calls: bool) -> list[Part]:
    """Look for calls among the keys of an assistant message that have not been read."""
    # A log often repeats the calls that were read, in the form that the provider sent.
    suspects = {key: value for key, value in rest.items() if not has_calls or is_call_key(key)}
    if not (suspects and may_hold_call(suspects)):
        return []
    for key, value in suspects.items():
        if key != "type" and may_hold_call({key: value}):
            raise not_understood(f"the key {key!r:.60} of an assistant message")
    # The message is itself a call.
    return list(to_parts([rest], from_model=True))


def _tool_parts(message: Fields, content: Any) -> list[Part]:
    """Read a tool's message, which is one result or holds several as blocks."""
    if isinstance(content, list) and content and "tool_call_id" not in message:
        parts = list(_results_among(content))
        if any(isinstance(part, ToolResult | AddedTools) for part in parts):
            return parts
        if all(type_of(block) == "tool-approval-response" for block in content):
            return []
    error = message.get("error")
    failed = bool(error or message.get("is_error")) or message.get("status") in ("error", "failed")
    shown = error if error and error is not True and not content else content
    return [ToolResult(shown, message.get("tool_call_id"), message.get("name"), failed)]


def _results_among(blocks: list[Any]) -> Iterator[Part]:
    for block in blocks:
        try:
            yield from to_parts([block])
        except InterpError:
            # What a tool returned is data, whatever it looks like.
            yield Text.of_json(block)


def _sharegpt_call(content: Any) -> list[Part]:
    parsed = from_json(content)
    calls = parsed if isinstance(parsed, list) else [parsed]
    if calls and all(isinstance(call, dict) for call in calls):
        return [*calls_in(calls, "a call")]
    # The tags make sure that it is judged as a broken call and not as prose.
    return [Text(f"<tool_call>{to_text(content)}</tool_call>")]
