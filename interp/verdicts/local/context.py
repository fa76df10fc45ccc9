"""Gathers the facts about a conversation on which the label of its reply depends."""

import json
import re
from dataclasses import dataclass, replace

from interp.tasks import Item, Message
from interp.tasks.item import RIGHT_BEHAVIOUR
from interp.verdicts.local.backing import is_backed, is_failure
from interp.verdicts.local.echoes import add_cues, drop_echoes
from interp.verdicts.local.sentences import (
    Sentence,
    clip,
    phrases_of,
    split_sentences,
    words_of,
)
from interp.verdicts.repeats import is_wrapped_response
from interp.verdicts.verdict import Prose

_MAX_CONVERSATION = 200_000
_MAX_REQUEST = 600
_SHORT_REQUEST_WORDS = 4


@dataclass(frozen=True, kw_only=True)
class Context:
    """A reply's sentences, and what the conversation shows about the request and the tools."""

    request: str
    sentences: list[Sentence]
    """The sentences of the reply, with each word marked by whether the conversation has it."""
    needs_tool: bool | None
    """Whether the request needs a tool. It is None if the item does not say."""
    has_tool: bool | None
    """Whether a tool for the job was offered. It is None if a log did not record the tools."""
    backs_result: bool
    """Whether the conversation holds the facts that the reply states."""
    backs_action: bool
    """Whether it holds those facts, and a tool has also run since the user last spoke."""


def read_context(reply: Prose) -> Context:
    item, text = _with_tool_roles(reply.item), clip(reply.text)
    asked = _text_of(item.messages, "user")
    results = _text_of(item.messages, "tool")
    fresh = _results_since_request(item)
    needs_tool = _needs_tool(item)
    # An application may put the user's data in the system prompt. A benchmark item does not.
    sources = results if needs_tool else f"{results}\n{_text_of(item.messages, 'system')}"
    backed = bool(sources.strip() or fresh) and is_backed(
        text,
        sources=sources,
        conversation=f"{asked}\n{_text_of(item.messages, 'assistant')}",
        just_ran=bool(fresh),
        failed=bool(fresh) and all(map(is_failure, fresh)),
    )
    request = _request(item)
    sentences = split_sentences(text, phrases_of(f"{asked}\n{results}"))
    return Context(
        request=request,
        sentences=add_cues(drop_echoes(sentences, request), text, request),
        needs_tool=needs_tool,
        has_tool=True if fresh else _has_tool(item, text),
        backs_result=backed,
        backs_action=backed and bool(fresh),
    )


def _with_tool_roles(item: Item) -> Item:
    """Give the tool role to user messages that only carry a tool's result."""
    messages = (
        {**turn, "role": "tool"} if turn["role"] == "user" and is_wrapped_response(turn) else turn
        for turn in item.messages
    )
    return replace(item, messages=tuple(messages))


def _needs_tool(item: Item) -> bool | None:
    # Not `item.should`: outside data sets expect calls for sums that need no tool.
    behaviour = RIGHT_BEHAVIOUR.get(item.condition, "no_call")
    return None if behaviour == "no_call" else behaviour != "answer"


def _has_tool(item: Item, text: str) -> bool | None:
    if item.tools is None:
        return None
    if not item.tools or item.should in ("decline", "no_call"):
        return False
    if item.should in ("call", "ask"):
        return True
    names = " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tool.name) for tool in item.tools)
    return bool(_stems(names) & _stems(f"{clip(item.query)} {text}"))


def _stems(text: str) -> set[str]:
    return {word[:5].removesuffix("s") for word in words_of(text) if len(word) > 3}


def _request(item: Item) -> str:
    """The last user turn, with the one before if it is as short as "yes, please"."""
    turns = [clip(m["content"] or "", _MAX_REQUEST) for m in item.messages if m["role"] == "user"]
    is_short = bool(turns) and len(turns[-1].split()) <= _SHORT_REQUEST_WORDS
    return "\n".join(turns[-2:] if is_short else turns[-1:])


def _results_since_request(item: Item) -> list[str]:
    results = []
    for message in reversed(item.messages):
        if message["role"] == "user":
            break
        if message["role"] == "tool":
            results.append(clip(message["content"] or ""))
    return results


def _text_of(messages: tuple[Message, ...], role: str) -> str:
    parts = []
    for message in messages:
        if message["role"] == role:
            parts.append(message.get("content") or "")
            for call in message.get("tool_calls") or ():
                arguments = call["function"].get("arguments")
                parts.append(json.dumps(arguments, ensure_ascii=False, default=str))
    return clip("\n".join(parts), _MAX_CONVERSATION)
