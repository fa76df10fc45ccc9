"""The parser's main loop, which finds each marker in a reply and hands it to its reader."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from interp.errors import InterpError
from interp.tasks import Call, Message, Tool
from interp.verdicts.parsing import (
    examples,
    gemma,
    markers,
    plain_text,
    stripped_harmony,
    tagged,
    turns,
    untagged,
)
from interp.verdicts.parsing.json_calls import to_call
from interp.verdicts.parsing.span import Attempt, BrokenCall, Offered, Span

Reader = Callable[[str, re.Match[str], Offered], Span | None]
"""A function that reads what follows a marker, or returns None if the marker is ordinary text."""

_Scanned = tuple[str, int, Span]
"""The kind of a span's marker, the position where it starts, and the span."""


@dataclass(frozen=True, kw_only=True)
class ParsedReply:
    """A reply split into its reasoning, its text and its tool calls.

    Attributes:
        reasoning: What the model wrote as thinking, which the user does not see.
        text: What is left for the user to read.
        attempts: Every call, complete or broken, in the order in which it was written.
        unfinished: Whether the reasoning was opened and never closed.
        text_after_call: The part of `text` that follows the first call.
        tool_response: Whether the model wrote a tool's response itself. If it made a call, only a
            response after that call counts.
    """

    reasoning: str = ""
    text: str = ""
    attempts: tuple[Attempt, ...] = ()
    unfinished: bool = False
    text_after_call: str = ""
    tool_response: bool = False

    @property
    def calls(self) -> tuple[Call, ...]:
        """The complete calls."""
        return tuple(attempt for attempt in self.attempts if isinstance(attempt, Call))

    @property
    def malformed(self) -> tuple[str, ...]:
        """The raw text of each broken call."""
        return tuple(attempt.raw for attempt in self.attempts if isinstance(attempt, BrokenCall))


def parse_reply(reply: str | Message, tools: Sequence[Tool] | None = None) -> ParsedReply:
    """Split a reply into reasoning, text and tool calls.

    The model's family need not be known. The formats of Hermes, Qwen, Llama, Mistral, DeepSeek,
    Kimi, GLM, Gemma, Gemini and Harmony are recognised, as are Python calls, ReAct and an API's
    `tool_calls`.

    Args:
        reply: Raw text, or an assistant message.
        tools: The tools that were offered. They help to recognise a call that has no tag around it,
            and give XML arguments their types.

    Returns:
        The parts of the reply. A call that cannot be parsed is kept as a `BrokenCall`.

    Raises:
        InterpError: If the reply is neither text nor a message with text content.

    Example:
        ```python
        from interp.verdicts import parse_reply

        reply = parse_reply('On it. <tool_call>{"name": "ping", "arguments": {}}</tool_call>')
        reply.text, reply.calls[0].name  # ("On it.", "ping")
        ```
    """
    offered = {tool.name: tool for tool in tools or ()}
    message = {"content": reply} if isinstance(reply, str) else reply
    content = _content(message).strip()
    spans = _read(content, offered)
    if "\\_" in content and not any(span.attempts for span in spans):
        spans = _read_escaped(content, offered) or spans
    first_call = next((i for i, span in enumerate(spans) if span.attempts), None)
    after_call = [] if first_call is None else spans[first_call:]
    listed = [_listed_call(entry, offered) for entry in message.get("tool_calls") or ()]
    # Some servers list a call and also leave it in the content.
    written = [attempt for span in spans for attempt in span.attempts if attempt not in listed]
    attempts = (*written, *listed)
    thoughts = [message.get("reasoning_content") or "", *(span.reasoning for span in spans)]
    return ParsedReply(
        reasoning="\n".join(thought.strip() for thought in thoughts if thought.strip()),
        text=_join(spans, beside_call=bool(attempts)),
        attempts=attempts,
        unfinished=any(span.unfinished for span in spans),
        text_after_call=_join(after_call, beside_call=True),
        tool_response=any(span.tool_response for span in (after_call if attempts else spans)),
    )


def _drop(text: str, marker: re.Match[str], offered: Offered) -> Span:
    return Span(marker.end())


_READERS: dict[str, tuple[str, Reader]] = {
    "think": (markers.THINK_OPEN, turns.read_thinking),
    "think_close": (markers.THINK_CLOSE, _drop),
    "call": (markers.CALL_OPEN, tagged.read_tagged),
    "call_close": (markers.CALL_CLOSE, _drop),
    "function": (markers.FUNCTION_OPEN, tagged.read_function),
    "response": (f"{markers.RESPONSE_OPEN}|{turns.OBSERVATION}", turns.read_response),
    "channel": (markers.HARMONY_HEADER, turns.read_channel),
    "token": (f"{markers.SPECIAL_TOKEN}|{markers.RESPONSE_CLOSE}", _drop),
    "stripped_channel": (stripped_harmony.HEADER, stripped_harmony.read_header),
    "stripped_thought": (gemma.STRIPPED_THOUGHT, gemma.read_stripped_thought),
    "stripped_call": (gemma.STRIPPED_CALL, gemma.read_stripped_call),
    "call_list": (plain_text.CALL_LIST, plain_text.read_call_list),
    "name_line": (plain_text.NAME_LINE, plain_text.read_name_line),
    "quoted_calls": (plain_text.QUOTED_CALLS, plain_text.read_quoted_calls),
    "thought": (turns.THOUGHT, turns.read_thought),
    "action": (turns.ACTION, turns.read_action),
    "code": (untagged.CODE_OPEN, untagged.read_code),
    "json": (untagged.JSON_OPEN, untagged.read_json),
    "python": (untagged.PYTHON_OPEN, untagged.read_python),
    "named_tag": (untagged.NAMED_TAG, untagged.read_named_tag),
}
_MARKER = re.compile(
    "|".join(f"(?P<{kind}>{pattern})" for kind, (pattern, _) in _READERS.items()), re.MULTILINE
)
_LEFTOVER_FENCE = re.compile(r"```(?:json|xml)?[\s;,]*+(?:```|\Z)")


def _read(text: str, offered: Offered) -> list[Span]:
    spans: list[Span] = []
    reasoned = called = False
    for kind, start, span in _with_examples_as_text(text, list(_scan(text, offered))):
        if kind == "think_close" and not reasoned:
            # The chat template opened the tag, so all of the above was reasoning.
            spans, called = [Span(span.end, reasoning=text[:start])], False
        elif kind == "call_close" and not called:
            spans.append(Span(span.end, (BrokenCall(text[start : span.end]),)))
        else:
            spans.append(span)
        reasoned |= kind in ("think", "think_close")
        called |= kind in ("call", "call_close") or bool(span.attempts)
    return spans


def _read_escaped(text: str, offered: Offered) -> list[Span]:
    """Read calls with underscores escaped for Markdown. No server runs one, so it is broken."""
    spans = _read(text.replace("\\_", "_"), offered)
    if not any(span.attempts for span in spans):
        return []
    return [replace(span, attempts=tuple(map(_as_escaped, span.attempts))) for span in spans]


def _as_escaped(attempt: Attempt) -> BrokenCall:
    if isinstance(attempt, BrokenCall):
        return attempt
    return BrokenCall(attempt.name.replace("_", "\\_"), attempt.name)


def _with_examples_as_text(text: str, scanned: Sequence[_Scanned]) -> Iterator[_Scanned]:
    """Turn the untagged calls that a refusal introduces as examples back into text."""
    has_call = any(span.attempts for _, _, span in scanned)
    in_refusal = has_call and examples.refuses("".join(span.text for _, _, span in scanned))
    introduced = False
    for kind, start, span in scanned:
        if introduced and span.attempts and kind in ("code", "json", "python"):
            yield "text", start, Span(span.end, text=text[start : span.end])
            continue
        if in_refusal and re.search(r"\w", span.text):
            introduced = examples.introduces_example(span.text)
        yield kind, start, span


def _scan(text: str, offered: Offered) -> Iterator[_Scanned]:
    """Yield consecutive spans that cover the whole text."""
    done = at = 0
    while marker := _MARKER.search(text, at):
        kind = str(marker.lastgroup)
        span = _READERS[kind][1](text, marker, offered)
        if span is None:
            at = marker.end()
            continue
        if done < marker.start():
            yield "text", done, Span(marker.start(), text=text[done : marker.start()])
        yield kind, marker.start(), span
        done = at = max(span.end, marker.end())
    yield "text", done, Span(len(text), text=text[done:])


def _join(spans: Sequence[Span], *, beside_call: bool) -> str:
    text = "".join(span.text for span in spans)
    if not beside_call:
        return text.strip()
    text = _LEFTOVER_FENCE.sub("", text).strip()
    return text if re.search(r"\w", text) else ""


def _content(message: Message) -> str:
    content = (message.get("content") or "") if isinstance(message, Mapping) else None
    if not isinstance(content, str):
        raise InterpError(
            "A reply must be a string, or a message whose content is one. "
            "Convert other messages with interp.tasks.to_reply."
        )
    return content


def _listed_call(entry: Any, offered: Offered) -> Attempt:
    function = entry.get("function", entry) if isinstance(entry, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        return BrokenCall(str(entry))
    name, arguments = function["name"], function.get("arguments")
    call = to_call(name, arguments, arguments if isinstance(arguments, str) else name, offered)
    if isinstance(call, BrokenCall) and isinstance(arguments, str):
        return BrokenCall(call.raw, call.name, open_ended=True)
    return call
