"""Finding where a chat template has written each part of an item.

Searching the prompt for a part's text would fail, because a template may escape the text, and the
same words may occur elsewhere. So the item is rendered again with marks around its parts.
"""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from interp.engine.prompts.chat_template import ChatTemplate
from interp.tasks import Item

# Letters and digits pass through every kind of escaping.
_MARK = re.compile(r"xqzspan(\d+)(open|shut)")
_NOWHERE = range(0)


def find_text_spans(template: ChatTemplate, item: Item, prompt: str) -> dict[str, range]:
    """The characters of each part within `prompt`, which is the rendered item."""
    places = _find_texts(template, item, prompt)
    texts, tools, first = [spans[0] for spans in places], item.tools or (), len(item.messages)
    descriptions = texts[first + 1 :: 2]
    names = list(map(_nearest, places[first::2], descriptions))
    roles = [message["role"] for message in item.messages]
    users = [texts[at] for at, role in enumerate(roles) if role == "user"]
    spans = {
        "system": texts[roles.index("system")] if "system" in roles else _NOWHERE,
        "query": users[-1] if users else _NOWHERE,
        "tools": _NOWHERE,
    }
    for index, (tool, name, description) in enumerate(zip(tools, names, descriptions, strict=True)):
        heading = _hull(name, description)
        stop = min(
            (other.start for other in names if other.start > name.start), default=len(prompt)
        )
        parameters = _next_object(prompt, range(heading.stop, stop), tool.parameters)
        parameters = parameters or _changed_by_parameters(template, item, prompt, index)
        parts = {"name": name, "description": description, "parameters": parameters}
        for part, span in parts.items():
            spans.setdefault(f"{tool.name}.{part}", span)
        whole = _enclosing_object(prompt, heading.start, tool.to_json())
        spans["tools"] = _hull(spans["tools"], whole, *parts.values())
    return spans


def _find_texts(template: ChatTemplate, item: Item, prompt: str) -> list[list[range]]:
    """The places of each message's content, and then of each tool's name and description."""
    numbers = range(len(item.messages) + 2 * len(item.tools or ()))
    text, places = _render_marked(template, item, numbers)
    if text == prompt:
        return [places.get(number, [_NOWHERE]) for number in numbers]
    # The template acts on what a part says, as when it removes "/no_think" from a system prompt.
    alone = [_render_marked(template, item, [number]) for number in numbers]
    return [
        [_carried_over(span, text, prompt) for span in places.get(number, ())] or [_NOWHERE]
        for number, (text, places) in enumerate(alone)
    ]


def _render_marked(
    template: ChatTemplate, item: Item, numbers: Collection[int]
) -> tuple[str, dict[int, list[range]]]:
    """Render the item with marks on these parts. Return the text without them, and their places."""

    def marked(number: int, text: Any) -> Any:
        if number not in numbers or not isinstance(text, str) or not (core := text.strip()):
            return text
        # White space stays outside the marks, where the template can still trim it.
        return text.replace(core, f"xqzspan{number}open{core}xqzspan{number}shut", 1)

    messages = [
        {**message, "content": marked(at, message.get("content"))}
        if message["role"] in ("system", "user")
        else message
        for at, message in enumerate(item.messages)
    ]
    tools = [
        replace(
            tool,
            name=marked(len(messages) + 2 * at, tool.name),
            description=marked(len(messages) + 2 * at + 1, tool.description),
        )
        for at, tool in enumerate(item.tools or ())
    ]
    text = template.render(replace(item, messages=tuple(messages), tools=tuple(tools)))
    starts, removed = {}, 0
    places: dict[int, list[range]] = {}
    for mark in _MARK.finditer(text):
        number, at = int(mark[1]), mark.start() - removed
        removed += len(mark[0])
        if mark[2] == "open":
            starts[number] = at
        elif number in starts:
            places.setdefault(number, []).append(range(starts[number], at))
    return _MARK.sub("", text), places


def _carried_over(span: range, text: str, prompt: str) -> range:
    """Move a span of `text` to the same place in `prompt`, which differs from it in one stretch."""
    before, after = _common_ends(text, prompt)
    after = min(after, min(len(text), len(prompt)) - before)

    def moved(at: int, otherwise: int) -> int:
        if at <= before:
            return at
        return at + len(prompt) - len(text) if at >= len(text) - after else otherwise

    start, stop = moved(span.start, before), moved(span.stop, len(prompt) - after)
    wanted = text[span.start : span.stop].strip()
    at = prompt.find(wanted, start, stop)
    return range(at, at + len(wanted)) if at >= 0 else range(start, stop)


def _changed_by_parameters(template: ChatTemplate, item: Item, prompt: str, index: int) -> range:
    """The text that goes when a tool has no parameters, for a template with a format of its own."""
    tools = list(item.tools or ())
    tools[index] = replace(tools[index], parameters={"type": "object", "properties": {}})
    bare = template.render(replace(item, tools=tuple(tools)))
    before, after = _common_ends(prompt, bare)
    if bare == prompt:
        return _NOWHERE
    if before + after <= len(bare):
        return range(before, len(prompt) - after)
    # The text around the gap repeats, so several stretches fit. Prefer one that begins a line.
    earliest = len(bare) - after
    start = prompt.rfind("\n", earliest - 1, before) + 1 or before
    return range(start, start + len(prompt) - len(bare))


def _next_object(prompt: str, within: range, value: Any) -> range:
    """The first object that opens within these characters, if it is `value`."""
    return _object_at(prompt, prompt.find("{", within.start, within.stop), value)


def _enclosing_object(prompt: str, at: int, tool: Any) -> range:
    """The object around a tool's name, with or without the wrapper that says it is a function."""
    inner = prompt.rfind("{", 0, at)
    outer = prompt.rfind("{", 0, max(inner, 0))
    return _object_at(prompt, outer, tool) or _object_at(prompt, inner, tool["function"])


def _object_at(prompt: str, start: int, value: Any) -> range:
    """The characters of `value`, if it is written at `start` as JSON or as Python prints it."""
    if start < 0:
        return _NOWHERE
    if prompt.startswith(repr(value), start):
        return range(start, start + len(repr(value)))
    with suppress(ValueError, TypeError):
        written, stop = json.JSONDecoder().raw_decode(prompt, start)
        if written == json.loads(json.dumps(value)):
            return range(start, stop)
    return _NOWHERE


def _nearest(names: Sequence[range], description: range) -> range:
    """Of the places where a template names a tool, the one where it also describes it."""
    return min(names, key=lambda name: abs(name.start - description.start))


def _common_ends(first: str, second: str) -> tuple[int, int]:
    """The number of characters that two texts share at their start, and at their end."""
    return _common_start(first, second), _common_start(first[::-1], second[::-1])


def _common_start(first: str, second: str) -> int:
    length = min(len(first), len(second))
    return next((at for at in range(length) if first[at] != second[at]), length)


def _hull(*spans: range) -> range:
    filled = [span for span in spans if span]
    return range(min(s.start for s in filled), max(s.stop for s in filled)) if filled else _NOWHERE
