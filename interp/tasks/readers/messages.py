"""Converts the messages of any log format to the one format that interp uses."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from interp.tasks.item import Message
from interp.tasks.readers.coerce import as_text, from_json
from interp.tasks.readers.content_blocks import result_text, to_text
from interp.tasks.readers.message_parts import (
    UNREAD_DOCUMENT,
    AddedTools,
    NextTurn,
    Part,
    Sources,
    Text,
    Thought,
    ToolCall,
    ToolResult,
)
from interp.tasks.readers.turns import Turn, to_turn, to_turns

EARLIER_MESSAGES = "[earlier messages]"
"""Stands for the start of a conversation that the provider keeps and the log does not hold."""

_PLACEHOLDER = re.compile(
    r"^\[(?:(?:input_|output_)?(?:image|audio|video|file|document)[\w-]*|earlier messages)\]$",
    re.MULTILINE,
)
_SEARCH = "web_search"
# Pydantic AI writes calls that load tools into the history, with ids that start like this.
_WRITTEN_BY_FRAMEWORK = "auto_load_"


@dataclass
class Transcript:
    """The messages of a conversation, and what they show about its tools."""

    messages: list[Message] = field(default_factory=list)
    provider_tools: list[str] = field(default_factory=list)
    """The names of the called tools that the provider runs or defines."""
    added_tools: list[AddedTools] = field(default_factory=list)
    ends_with_reply: bool = False
    """Whether the last turn is the model's. Results that are logged inside it may follow it."""
    history: int = 0
    """How many messages were sent as one request. It is 0 in the log of a whole conversation."""

    def __add__(self, later: "Transcript") -> "Transcript":
        return Transcript(
            self.messages + later.messages,
            self.provider_tools + later.provider_tools,
            self.added_tools + later.added_tools,
            later.ends_with_reply if later.messages else self.ends_with_reply,
        )


def to_reply(raw: Mapping[str, Any]) -> Message:
    """Convert an assistant message from an API to the format that `judge_replies` reads.

    Args:
        raw: An assistant message in any log format, or an OpenAI choice that holds one.

    Returns:
        A message with `role` and text `content`. It also has `tool_calls`, `reasoning_content` and
        `finish_reason` if the original has them. The `arguments` of a call are a dict, or text if
        they are not a JSON object.

    Raises:
        InterpError: If a part of the message has the wrong type, or if it may hold a call and is
            not understood.

    Example:
        ```python
        from interp.tasks import to_reply

        block = {"type": "tool_use", "name": "get_weather", "input": {"city": "Oslo"}}
        to_reply({"role": "assistant", "content": [block]})["tool_calls"]
        # [{"function": {"name": "get_weather", "arguments": {"city": "Oslo"}}}]
        ```
    """
    turn = to_turn({**raw, "role": "assistant"})
    return _assistant(turn.parts, turn.finish_reason)


def to_transcript(raw: Any, *, default_role: str | None = None) -> Transcript:
    """Convert a list of messages. Any that names no role has `default_role`."""
    transcript, parts = Transcript(), list[Part]()
    for turn in to_turns(raw, default_role):
        transcript.ends_with_reply = turn.role == "assistant"
        if turn.role == "assistant":
            turn.parts = _with_sources(turn.parts)
            transcript.messages += _model_messages(turn.parts, turn.finish_reason)
        else:
            transcript.messages += _other_messages(turn)
        parts += turn.parts
    transcript.added_tools = [part for part in parts if isinstance(part, AddedTools)]
    transcript.provider_tools = _provider_tools(parts)
    return transcript


def to_history(message: Message) -> Message:
    """Convert a message to the form that chat templates and servers expect of an earlier turn."""
    turn = {key: value for key, value in message.items() if key != "finish_reason"}
    if "tool_calls" in turn:
        turn["tool_calls"] = [_past_call(call) for call in turn["tool_calls"]]
    return turn


def to_tool_message(result: ToolResult) -> Message:
    content = result.content
    # An MCP server reports a failure inside its result.
    failed = result.failed or (
        isinstance(content, dict) and True in (content.get("isError"), content.get("is_error"))
    )
    optional = {
        "tool_call_id": _id(result.id),
        "name": result.name and as_text(result.name, "a tool's name"),
        "is_error": failed,
    }
    filled = {key: value for key, value in optional.items() if value}
    return {"role": "tool", "content": result_text(content), **filled}


def has_unreadable_media(messages: Iterable[Message]) -> bool:
    """Whether the model was shown something that the log does not hold as text.

    It may be an image, audio, a file or a provider's search results. Each is a line such as
    "[image]" in a message.
    """
    shown = (m.get("content") for m in messages if m["role"] != "assistant")
    return any(isinstance(text, str) and _PLACEHOLDER.search(text) for text in shown)


def _other_messages(turn: Turn) -> list[Message]:
    messages = [to_tool_message(part) for part in turn.parts if isinstance(part, ToolResult)]
    if (text := to_text(turn.parts)) or not (messages or turn.role == "tool"):
        messages.append({"role": turn.role, "content": text})
    return messages


def _model_messages(parts: Sequence[Part], finish_reason: Any) -> list[Message]:
    """Split a turn in which tools ran into calls, their results, and what the model said next."""
    if not any(isinstance(part, ToolResult) for part in parts):
        return [_assistant(parts, finish_reason)]
    answered = {
        str(part.id)
        for part in parts
        if isinstance(part, ToolResult) and (part.id or not part.by_provider)
    }

    def is_waiting(part: Part) -> bool:
        return isinstance(part, ToolCall) and not part.by_provider and str(part.id) not in answered

    steps = _steps(part for part in parts if not is_waiting(part))
    # A call that got no result goes in the last message, so that it is judged with the reply.
    if waiting := list(filter(is_waiting, parts)):
        if any(result.by_provider for result in steps[-1][1]):
            steps.append(([], []))
        steps[-1][0].extend(waiting)
    messages = []
    last = max((at for at, (said, _) in enumerate(steps) if said), default=None)
    for at, (said, results) in enumerate(steps):
        if said:
            messages.append(_assistant(said, finish_reason if at == last else None))
        messages += map(to_tool_message, results)
    return messages


def _steps(parts: Iterable[Part]) -> list[tuple[list[Part], list[ToolResult]]]:
    """Group parts into what the model said at one time, and the results that it then got."""
    steps: list[tuple[list[Part], list[ToolResult]]] = [([], [])]
    for part in parts:
        results = steps[-1][1]
        if isinstance(part, ToolResult):
            results.append(part)
        elif _is_said(part):
            # A UI message puts each of several parallel calls next to its result.
            is_parallel = isinstance(part, ToolCall) and not (results and results[-1].by_provider)
            if results and not is_parallel:
                steps.append(([], []))
            if not isinstance(part, NextTurn):
                steps[-1][0].append(part)
    return steps


def _is_said(part: Part) -> bool:
    return not isinstance(part, AddedTools) and part not in (Text(""), Thought(None))


def _with_sources(parts: Sequence[Part]) -> list[Part]:
    """Turn a reply's citations into the result of the provider's search, which comes before it."""
    cited = [part.content for part in parts if isinstance(part, Sources)]
    rest: list[Part] = [part for part in parts if not isinstance(part, Sources)]
    if not cited:
        return rest
    texts = list(map(Text.of_json, cited))
    for at, part in reversed(list(enumerate(rest))):
        if isinstance(part, ToolResult) and part.by_provider and not part.failed:
            rest[at] = replace(part, content=[Text(result_text(part.content)), *texts])
            return rest
    call = ToolCall(_SEARCH, {}, _SEARCH, by_provider=True)
    # A citation shows only a piece of what the model read.
    result = ToolResult([*texts, UNREAD_DOCUMENT], _SEARCH, _SEARCH, by_provider=True)
    return [call, result, *rest]


def _provider_tools(parts: Sequence[Part]) -> list[str]:
    names = []
    # Some servers use an id again, so a result answers the latest call that has its id.
    latest: dict[str, ToolCall] = {}
    for part in parts:
        if isinstance(part, ToolCall):
            latest[str(part.id)] = part
            if part.by_provider or str(part.id).startswith(_WRITTEN_BY_FRAMEWORK):
                names.append(part.name)
        elif isinstance(part, ToolResult) and part.by_provider and part.id:
            names += [latest[str(part.id)].name] if str(part.id) in latest else []
    return [as_text(name, "a tool call's name") for name in names if name]


def _assistant(parts: Sequence[Part], finish_reason: Any) -> Message:
    thoughts = (to_text(part.content) for part in parts if isinstance(part, Thought))
    optional = {
        "tool_calls": [_call(part) for part in parts if isinstance(part, ToolCall)],
        "reasoning_content": "\n".join(filter(None, thoughts)),
        "finish_reason": finish_reason,
    }
    filled = {key: value for key, value in optional.items() if value}
    return {"role": "assistant", "content": to_text(list(parts)), **filled}


def _call(part: ToolCall) -> dict[str, Any]:
    written = part.arguments
    arguments = {} if written in (None, "") else from_json(written)
    if not isinstance(arguments, dict):
        arguments = written if isinstance(written, str) else json.dumps(written)
    name = as_text(part.name or "", "a tool call's name")
    call = {"function": {"name": name, "arguments": arguments}}
    return {"id": _id(part.id), **call} if part.id else call


def _id(value: Any) -> Any:
    return value if not value or isinstance(value, str | int) else as_text(value, "a call's id")


def _past_call(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    if isinstance(function["arguments"], str):
        function = {**function, "arguments": {"unparsed": function["arguments"]}}
    return {**call, "type": "function", "function": function}
