"""Converts OpenAI, Anthropic and ShareGPT messages to the one format that interp uses."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from interp.errors import InterpError
from interp.tasks.item import Message
from interp.tasks.readers.coerce import as_list, as_object, as_text, first_of, from_json

_ROLE_NAMES = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "chatgpt", "model", "bot", "ai", "bing", "bard"),
    "function_call": ("function_call", "tool_call"),
    "tool": ("tool", "function", "observation", "ipython", "function_response", "tool_response"),
}
_ROLES = {name: role for role, names in _ROLE_NAMES.items() for name in names}
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
_CALL_BLOCKS = ("tool_use", "server_tool_use")
_NOT_TEXT = (*_CALL_BLOCKS, "tool_result", "thinking", "redacted_thinking")


def to_reply(raw: Mapping[str, Any]) -> Message:
    """Convert an assistant message from an API to the format that `judge_replies` reads.

    Args:
        raw: An OpenAI or Anthropic assistant message, or an OpenAI choice that holds one.

    Returns:
        A message with `role` and text `content`. It also has `tool_calls`, `reasoning_content` and
        `finish_reason` if the original has them. The `arguments` of a call are a dict, or text if
        they are not a JSON object.

    Raises:
        InterpError: If a part of the message has the wrong type.

    Example:
        ```python
        from interp.tasks import to_reply

        block = {"type": "tool_use", "name": "get_weather", "input": {"city": "Oslo"}}
        to_reply({"role": "assistant", "content": [block]})["tool_calls"]
        # [{"function": {"name": "get_weather", "arguments": {"city": "Oslo"}}}]
        ```
    """
    outer = dict(raw)
    message = {**outer, **as_object(outer.get("message") or {}, '"message"')}
    blocks = _blocks(first_of(message, ("content", "value")))
    calls = [
        *as_list(message.get("tool_calls"), '"tool_calls"'),
        *as_list(message.get("function_call"), '"function_call"'),
        *(block for block in blocks if block.get("type") in _CALL_BLOCKS),
    ]
    thoughts = [block.get("thinking") for block in blocks if block.get("type") == "thinking"]
    reasoning = first_of(message, ("reasoning_content", "reasoning", "thinking")) or thoughts
    finish = first_of(message, ("finish_reason", "stop_reason"))
    optional = {
        "tool_calls": [_call(as_object(call, "a tool call")) for call in calls],
        "reasoning_content": to_text(reasoning),
        "finish_reason": "length" if finish in _CUT_OFF else finish,
    }
    content = to_text(blocks) or to_text(message.get("refusal"))
    return {"role": "assistant", "content": content, **{k: v for k, v in optional.items() if v}}


def to_messages(raw: Any) -> list[Message]:
    turns = (as_object(turn, "a message") for turn in as_list(raw, '"messages"'))
    return [message for turn in turns for message in _messages_of(turn)]


def to_history(message: Message) -> Message:
    """Convert a message to the form that chat templates and servers expect of an earlier turn."""
    turn = {key: value for key, value in message.items() if key != "finish_reason"}
    if "tool_calls" in turn:
        turn["tool_calls"] = [_past_call(call) for call in turn["tool_calls"]]
    return turn


def to_text(content: Any) -> str:
    """The text of a string or a list of content parts. An image becomes "[image]", and so on."""
    parts = (_text_of(block) for block in _blocks(content) if block.get("type") not in _NOT_TEXT)
    return "\n".join(part for part in parts if part)


def _messages_of(turn: dict[str, Any]) -> Iterator[Message]:
    """Convert one logged turn. One that holds Anthropic tool results gives several messages."""
    speaker = first_of(turn, ("role", "from"))
    role = _ROLES.get(str(speaker).strip().lower())
    content = first_of(turn, ("content", "value"))
    if role is None:
        raise InterpError(
            f"a message has the role {speaker!r:.60}. Use system, user, assistant or tool."
        )
    if role == "assistant":
        yield to_reply(turn)
    elif role == "function_call":
        yield _sharegpt_call(content)
    elif role == "tool":
        yield _tool_result(content, turn.get("tool_call_id"), turn.get("name"))
    elif content is None:
        raise InterpError(f'a {role} message has no "content". Add its text.')
    else:
        results = [block for block in _blocks(content) if block.get("type") == "tool_result"]
        for result in results:
            yield _tool_result(result.get("content"), result.get("tool_use_id"), None)
        if (text := to_text(content)) or not results:
            yield {"role": role, "content": text}


def _blocks(content: Any) -> list[dict[str, Any]]:
    parts = content if isinstance(content, list) else [content]
    return [
        part if isinstance(part, dict) else {"type": "text", "text": part}
        for part in parts
        if part is not None
    ]


def _text_of(block: dict[str, Any]) -> str:
    text = first_of(block, ("text", "refusal"))
    if text is not None:
        return as_text(text, "a message's content")
    return f"[{block['type']}]" if "type" in block else json.dumps(block, ensure_ascii=False)


def _tool_result(content: Any, call_id: Any, name: Any) -> Message:
    # A tool may return any JSON, and its "type" or "text" is then data, not a content part.
    is_parts = isinstance(content, list) and all(
        isinstance(part, dict) and part.get("type") in ("text", "image") for part in content
    )
    if isinstance(content, str | None) or (is_parts and content):
        text = to_text(content)
    else:
        text = json.dumps(content, ensure_ascii=False)
    optional = {"tool_call_id": call_id, "name": name}
    return {"role": "tool", "content": text, **{k: v for k, v in optional.items() if v}}


def _sharegpt_call(content: Any) -> Message:
    parsed = from_json(content)
    calls = parsed if isinstance(parsed, list) else [parsed]
    if calls and all(isinstance(call, dict) for call in calls):
        return to_reply({"tool_calls": calls})
    # The tags make sure that it is judged as a broken call and not as prose.
    return {"role": "assistant", "content": f"<tool_call>{to_text(content)}</tool_call>"}


def _call(raw: dict[str, Any]) -> dict[str, Any]:
    function = as_object(first_of(raw, ("function", "custom")) or raw, "a tool call's function")
    written = first_of(function, ("arguments", "input", "parameters", "args"))
    arguments = {} if written in (None, "") else from_json(written)
    if not isinstance(arguments, dict):
        arguments = written if isinstance(written, str) else json.dumps(written)
    name = as_text(function.get("name") or "", "a tool call's name")
    call = {"function": {"name": name, "arguments": arguments}}
    return {"id": raw["id"], **call} if raw.get("id") else call


def _past_call(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    if isinstance(function["arguments"], str):
        function = {**function, "arguments": {"unparsed": function["arguments"]}}
    return {**call, "type": "function", "function": function}
