"""OpenAI's Chat Completions API, and the text and media blocks that most formats share with it."""

import re

from interp.tasks.readers.coerce import as_blocks, as_list, as_object, first_of, type_of
from interp.tasks.readers.formats.format import BY_PROVIDER, Fields, Format
from interp.tasks.readers.message_parts import Part, Sources, Text, Thought

_MEDIA = re.compile(r"(?:input_|output_)?(?:image|audio|video|file|document)(?:[_-](?:\w|-)+)?")
_THOUGHTS = ("thinking", "reasoning", "redacted_thinking", "redacted-reasoning")
_SCHEMA_KEYS = ("description", "parameters", "input_schema", "inputSchema")
_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}}


def _response(body: Fields) -> list[Fields] | None:
    if not (choices := as_list(body.get("choices"), '"choices"')):
        return None
    return [as_object(choices[0], "a choice")]


def _message(message: Fields) -> Fields | None:
    """Keep the pages that a search model cites, since they are the evidence for its reply."""
    notes = message.get("annotations")
    cited = [note.get("url_citation") for note in as_blocks(notes) if isinstance(note, dict)]
    if not any(cited):
        return None
    content = as_blocks(message.get("content"))
    return message | {"content": [Sources([page for page in cited if page]), *content]}


def _block(block: Fields) -> list[Part] | None:
    kind = type_of(block)
    if kind in _THOUGHTS:
        keys = ("thinking", "text", "reasoning", "content", "summary")
        return [Thought(next((block[key] for key in keys if block.get(key)), None))]
    if _MEDIA.fullmatch(kind) and not kind.endswith(("call", "output", "result")):
        return [Text(first_of(block, ("text", "transcript")) or f"[{kind}]")]
    return None


def _tool(entry: Fields) -> list[Fields] | None:
    kind = type_of(entry)
    if kind == "custom":
        custom = as_object(entry.get("custom") or entry, "a custom tool")
        takes_text = custom.keys().isdisjoint(_SCHEMA_KEYS[1:])
        return [custom | {"parameters": _TEXT_INPUT}] if takes_text else None
    if kind in ("", "function", "object") or "function" in entry:
        return None
    # A provider's tool has a type of its own, and needs no description.
    if entry.get("name") and not entry.keys().isdisjoint(_SCHEMA_KEYS):
        return None
    return [entry | {BY_PROVIDER: True}]


FORMAT = Format(response=_response, message=_message, block=_block, tool=_tool)
