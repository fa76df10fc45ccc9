"""Reads the reply that a record keeps apart from its prompt."""

import re
from typing import Any

from interp.errors import InterpError
from interp.tasks.readers.coerce import as_list, as_object, from_literal, type_of
from interp.tasks.readers.content_blocks import first_reading
from interp.tasks.readers.formats import FORMATS
from interp.tasks.readers.formats.format import SAME_TURN, Fields
from interp.tasks.readers.stray_calls import may_hold_call, not_understood
from interp.tasks.readers.turns import CALL_KEYS, CONTENT_KEYS, FINISH_KEYS, ROLES

_READERS = [format.response for format in FORMATS.values() if format.response]
_MESSAGE_KEYS = {*CONTENT_KEYS, *CALL_KEYS, "message", "refusal", "toolCalls"} - {"value"}
_LANGCHAIN_TYPES = ("constructor", "ai", "AIMessageChunk")
_BLOCK_TYPES = ("text", "thinking", "reasoning", "message", "output_text")
_START_OF_A_BODY = re.compile(
    r"""\{\s*.(?:id.:\s*.(?:chatcmpl-|msg_|resp_)|choices.:\s*\[\s*\{|role.:\s*.assistant)"""
)
_STREAM = re.compile(r"(?:event: [\w.]+\s+)?data: \{")
_PRINTED_OBJECT = re.compile(
    r"(?:ChatCompletion\w*|ModelResponse|Response|(?:AI|Beta)?Message)\((?:id|content|role)="
    r"|content=.*\badditional_kwargs=\{"
)


def response_messages(raw: Any) -> list[Any]:
    """The messages in a reply that is text, blocks, messages or the whole body of a response."""
    raw = _decoded(raw)
    if isinstance(raw, list) and any(map(_is_message, raw)):
        is_one_turn = all(isinstance(m, dict) and m.get("role") == "assistant" for m in raw)
        return [member | {SAME_TURN: True} if is_one_turn else _piece(member) for member in raw]
    if isinstance(raw, list) and any(map(_is_chunk, raw)):
        raise _streamed()
    if not isinstance(raw, dict):
        return [{"role": "assistant", "content": raw}]
    if "body" in raw:
        return response_messages(as_object(raw["body"] or {}, '"body"'))
    if (messages := first_reading(_READERS, raw)) is None:
        messages = as_list(raw["messages"], '"messages"') if raw.get("messages") else [raw]
        if len(messages) > 1 or "messages" in raw:
            return messages
    if not messages or not any(map(_is_filled, messages)):
        if may_hold_call(raw):
            raise not_understood(f"a response with the keys {', '.join(raw):.100}")
        raise InterpError("the response holds no message. Remove the requests that failed.")
    return messages


def is_response(value: Any) -> bool:
    """Whether JSON is what an API or a framework returns, as opposed to what a model wrote."""
    if isinstance(value, list):
        return bool(value) and all(is_response(member) or _is_block(member) for member in value)
    if not isinstance(value, dict):
        return False
    if str(value.get("role")).lower() in ROLES or type_of(value) in _LANGCHAIN_TYPES:
        return _is_filled(value)
    if "content" in value and not value.keys().isdisjoint((*FINISH_KEYS, *CALL_KEYS)):
        return True
    if any(is_response(value.get(key)) for key in ("message", "messages", "body")):
        return True
    try:
        messages = first_reading(_READERS, value)
    except InterpError:
        return False
    return any(
        is_response(message) or _is_block(message) or _is_choice(message)
        for message in messages or ()
    )


def _decoded(raw: Any) -> Any:
    """Parse a response that is logged as text, as it is in a table's cell."""
    if not isinstance(raw, str):
        return raw
    parsed = from_literal(raw)
    if isinstance(parsed, str) and _START_OF_A_BODY.match(raw):
        raise InterpError("the response is not valid JSON. Is it cut off? Fix or remove it.")
    if _STREAM.match(raw):
        raise _streamed()
    if _PRINTED_OBJECT.match(raw):
        raise InterpError("the response is a printed Python object. Log its model_dump() as JSON.")
    return parsed if is_response(parsed) else raw


def _streamed() -> InterpError:
    return InterpError("the response is a stream of chunks. Log the message that they add up to.")


def _is_chunk(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(
        ("choices", "candidates", "delta")
    )


def _is_block(value: Any) -> bool:
    kind = type_of(value)
    if kind in _BLOCK_TYPES:
        return not value.keys().isdisjoint(("text", "content", "thinking", "summary"))
    is_bedrock_or_gemini = isinstance(value, dict) and value.keys() & {"toolUse", "functionCall"}
    return bool(is_bedrock_or_gemini) or may_hold_call({"type": kind})


def _is_choice(value: Any) -> bool:
    return isinstance(value, dict) and (
        isinstance(value.get("message") or value.get("delta"), dict) or "finish_reason" in value
    )


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return "role" in value or type_of(value) in (*_LANGCHAIN_TYPES, "message")


def _piece(member: Any) -> Any:
    """Give a block that is listed among messages a message of its own."""
    if _is_message(member) or type_of(member) in ("tool", "human", "system"):
        return member
    return {"role": "assistant", "content": [member], SAME_TURN: True}


def _is_filled(message: Any) -> bool:
    fields: Fields = message if isinstance(message, dict) else {}
    is_item = type_of(fields) not in ("", "error")
    return is_item or not _MESSAGE_KEYS.isdisjoint(fields) or SAME_TURN in fields
