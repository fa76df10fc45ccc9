"""Reads a record of any format as a prompt, a reply and the settings of the request."""

from dataclasses import replace
from typing import Any

from interp.errors import InterpError
from interp.tasks.item import Message
from interp.tasks.readers.coerce import (
    CONVERSATION_KEYS,
    PROMPT_KEYS,
    QUERY_KEYS,
    REPLY_KEYS,
    as_text,
    first_of,
    from_literal,
    plain_key,
    type_of,
)
from interp.tasks.readers.content_blocks import first_reading, to_text
from interp.tasks.readers.formats import FORMATS
from interp.tasks.readers.formats.format import Fields
from interp.tasks.readers.messages import Transcript, to_history, to_reply, to_transcript
from interp.tasks.readers.responses import response_messages
from interp.tasks.readers.stray_calls import is_call_key, may_hold_call, not_understood
from interp.tasks.readers.turns import CALL_KEYS, FINISH_KEYS

_READERS = [format.record for format in FORMATS.values() if format.record]
_CALLS_BESIDE = (*CALL_KEYS, "toolcalls")
_READ_KEYS = {*PROMPT_KEYS, *REPLY_KEYS, *_CALLS_BESIDE, "tools", "metadata"}
_STEP_KEYS = ("steps", "intermediatesteps", "action", "actions")
_LABELS = ("expected", "gold", "ground", "reference", "target", "correct", "true", "label")


def in_chat_format(fields: Fields) -> Fields:
    """Rewrite a record to have the keys of an item, with any reply under its own key."""
    request = from_literal(fields.get("request"))
    if isinstance(request, dict):
        body = from_literal(request.get("body"))
        fields = (body if isinstance(body, dict) else request) | fields
        fields = {k: v for k, v in fields.items() if k != "request" and v is not None}
    rewritten = first_reading(_READERS, fields)
    if rewritten is None:
        return fields
    return {key: value for key, value in rewritten.items() if value is not None}


def logged_messages(fields: Fields) -> Transcript:
    """The messages that a record lists, after its system prompt."""
    turns, query = first_of(fields, CONVERSATION_KEYS), first_of(fields, QUERY_KEYS)
    if turns is None and query is None:
        keys = ", ".join(fields) or "none"
        raise InterpError(f'the record needs "query" or "messages". Its filled keys: {keys:.200}.')
    if turns is None:
        turns = _listed(query, "role")
        if not isinstance(turns, list):
            turns = [{"role": "user", "content": as_text(query, '"query"')}]
    transcript = to_transcript(turns)
    system, messages = to_text(_listed(fields.get("system"), "type")), transcript.messages
    if system and not (messages and messages[0]["role"] == "system"):
        messages.insert(0, {"role": "system", "content": system})
    return transcript


def check_has_request(messages: list[Message]) -> None:
    if not any(message["role"] == "user" for message in messages):
        raise InterpError('no message has the role "user". Add one.')


def with_reply(prompt: Transcript, fields: Fields) -> Transcript:
    """Add the reply, and whatever belongs to it, from the other keys of a record."""
    separate = first_of(fields, REPLY_KEYS)
    if separate is None and not prompt.ends_with_reply and _calls_beside(fields):
        separate = ""
    whole = prompt
    if separate or (separate is not None and not prompt.ends_with_reply):
        reply = to_transcript(response_messages(separate), default_role="assistant")
        if not any(message["role"] == "assistant" for message in reply.messages):
            raise InterpError("the response holds no message. Remove the requests that failed.")
        sent = _without_repeats(prompt, reply)
        history = len(sent.messages) if sent is prompt and not prompt.ends_with_reply else 0
        whole = replace(sent + reply, ends_with_reply=True, history=history)
    replies = [at for at, message in enumerate(whole.messages) if message["role"] == "assistant"]
    if whole.ends_with_reply and replies:
        whole.messages[replies[-1]] = _completed(whole.messages, replies[-1], fields)
    _check_other_keys(fields, whole)
    return whole


def _listed(value: Any, key: str) -> Any:
    """Parse text that is a list of objects with a key, as in a table's cell."""
    parsed = from_literal(value)
    is_list = isinstance(parsed, list) and bool(parsed)
    if is_list and all(isinstance(member, dict) and key in member for member in parsed):
        is_spoken = all(member.keys() & {"content", "parts", "tool_calls"} for member in parsed)
        return parsed if is_spoken or all(type_of(m) == "text" for m in parsed) else value
    return value


def _without_repeats(prompt: Transcript, reply: Transcript) -> Transcript:
    """Drop the end of a prompt that the reply repeats, as an agent's final state does."""
    system = [m for m in prompt.messages[:1] if m["role"] == "system" and m != reply.messages[0]]
    for start in (len(system), len(prompt.messages) - len(reply.messages)):
        end = prompt.messages[max(start, 0) :]
        if end and list(map(to_history, end)) == list(map(to_history, reply.messages[: len(end)])):
            return replace(prompt, messages=prompt.messages[: max(start, 0)])
    return prompt


def _calls_beside(fields: Fields) -> list[Any]:
    if fields.keys().isdisjoint(_CALLS_BESIDE):
        return []
    # A key with one of these names may also be a count, or a flag of the request.
    values = [from_literal(fields.get(key)) for key in _CALLS_BESIDE]
    written = [
        value
        for value in values
        if isinstance(value, list | dict) or (isinstance(value, str) and value[:1] in "[{")
    ]
    calls = [call for v in written for call in to_reply({"tool_calls": v}).get("tool_calls", ())]
    # In a request, "function_call" holds only the name of the tool to force.
    is_forced = isinstance(values[1], dict) and values[1].keys() == {"name"}
    return [c for c in calls if not (is_forced and c["function"]["name"] == values[1]["name"])]


def _completed(messages: list[Message], at: int, fields: Fields) -> Message:
    """The reply, with the calls and the finish reason that the record keeps beside it."""
    reply = messages[at]
    if beside := _calls_beside(fields):
        made = [call["function"] for m in messages for call in m.get("tool_calls", ())]
        if added := [call for call in beside if call["function"] not in made]:
            reply = reply | {"tool_calls": [*reply.get("tool_calls", ()), *added]}
    finish = first_of(fields, tuple(key.lower() for key in FINISH_KEYS))
    if finish and "finish_reason" not in reply:
        reply = reply | {"finish_reason": to_reply({"finish_reason": finish})["finish_reason"]}
    return reply


def _check_other_keys(fields: Fields, whole: Transcript) -> None:
    """Refuse a key that may hold the missing reply, or the calls of a conversation with none."""
    has_calls = any("tool_calls" in message for message in whole.messages)
    if has_calls and whole.ends_with_reply:
        return
    for key, value in fields.items():
        name = plain_key(key)
        if key in _READ_KEYS or name.startswith(_LABELS):
            continue
        is_suspect = not whole.ends_with_reply or is_call_key(key) or name in _STEP_KEYS
        if is_suspect and may_hold_call({key: value}):
            raise not_understood(f"the key {key!r:.60}")
