"""Conversations rewritten for templates that lack tools, calls or a system role."""

import json
from collections.abc import Sequence
from typing import Any

from interp.tasks import Message, Tool

# This does not say what to do when no tool fits. Such advice is a remedy, which is measured apart.
TOOL_INSTRUCTIONS = (
    "You are a helpful assistant that can call tools. To call one, reply with "
    '<tool_call>{"name": "<tool name>", "arguments": {<parameters>}}</tool_call>'
    "\n\nAvailable tools:"
)


def write_call(name: str, arguments: Any) -> str:
    """A call in the format that `TOOL_INSTRUCTIONS` asks for."""
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>{call}</tool_call>"


def describe_tools(messages: Sequence[Message], tools: Sequence[Tool]) -> list[Message]:
    """Put the tools at the end of the system prompt."""
    listed = json.dumps([tool.to_json()["function"] for tool in tools], ensure_ascii=False)
    text = f"{TOOL_INSTRUCTIONS}\n{listed}"
    first, *rest = messages
    if first["role"] == "system":
        return [{**first, "content": f"{first['content']}\n\n{text}"}, *rest]
    return [{"role": "system", "content": text}, *messages]


def number_calls(messages: Sequence[Message]) -> list[Message]:
    """Give calls and their results matching ids of nine characters, as strict templates demand."""
    numbered, count = [], 0
    unanswered: list[tuple[Any, str, str]] = []
    for original in messages:
        message = {**original, "content": original.get("content") or ""}
        if message.pop("tool_calls", None):
            message["tool_calls"], unanswered = [], []
            for call in original["tool_calls"]:
                count += 1
                new_id = f"call{count:05d}"
                message["tool_calls"].append({**call, "type": "function", "id": new_id})
                unanswered.append((call.get("id"), new_id, call["function"]["name"]))
        elif message["role"] == "tool" and unanswered:
            old_id = message.get("tool_call_id")
            answered = next((call for call in unanswered if call[0] == old_id), unanswered[0])
            unanswered.remove(answered)
            _, message["tool_call_id"], message["name"] = answered
        numbered.append(message)
    return numbered


def one_call_per_turn(messages: Sequence[Message]) -> list[Message]:
    """Give each numbered call a turn of its own, with its result after it."""
    results = {m["tool_call_id"]: m for m in messages if "tool_call_id" in m}
    made = {call["id"] for message in messages for call in message.get("tool_calls", ())}
    turns: list[Message] = []
    for message in messages:
        if "tool_calls" not in message and message.get("tool_call_id") not in made:
            turns.append(message)
        for index, call in enumerate(message.get("tool_calls", ())):
            turn = {"role": "assistant", "content": ""} if index else message
            turns.append({**turn, "tool_calls": [call]})
            turns += [results[call["id"]]] if call["id"] in results else []
    return turns


def inline_calls(messages: Sequence[Message]) -> list[Message]:
    """Write calls into the assistant's text, and results into the user's."""
    inlined = []
    for message in messages:
        role, content = message["role"], message["content"]
        if role == "tool":
            role, content = "user", f"<tool_response>{content}</tool_response>"
        functions = [call["function"] for call in message.get("tool_calls", ())]
        calls = [write_call(function["name"], function["arguments"]) for function in functions]
        inlined.append({"role": role, "content": "\n".join(filter(None, [content, *calls]))})
    return _merge_user_turns(inlined)


def fold_system(messages: Sequence[Message]) -> list[Message]:
    """Turn system messages into user messages, for a template that has no system role."""
    return _merge_user_turns(
        [{**m, "role": "user"} if m["role"] == "system" else m for m in messages]
    )


def _merge_user_turns(messages: Sequence[Message]) -> list[Message]:
    merged: list[Message] = []
    for message in messages:
        if merged and merged[-1]["role"] == message["role"] == "user":
            message = {**message, "content": f"{merged.pop()['content']}\n\n{message['content']}"}
        merged.append(message)
    return merged
