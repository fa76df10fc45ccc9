"""Turns a record in the chat format into an item."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from interp.errors import InterpError
from interp.tasks.item import RIGHT_BEHAVIOUR, Call, Item, Message, Split
from interp.tasks.readers.coerce import (
    CONVERSATION_KEYS,
    PROMPT_KEYS,
    QUERY_KEYS,
    REPLY_KEYS,
    as_key,
    as_list,
    as_object,
    as_text,
    first_of,
    from_json,
)
from interp.tasks.readers.files import Record
from interp.tasks.readers.messages import to_history, to_messages, to_text
from interp.tasks.readers.tool_schemas import to_tools
from interp.tasks.splits import SPLITS

_TOOL_KEYS = ("tools", "functions", "tool")
_ANSWER_KEYS = ("answers", "answer")
_KNOWN_KEYS = {
    *("id", "system", "condition", "group", "split", "expected", "metadata"),
    *(*PROMPT_KEYS, *_TOOL_KEYS, *_ANSWER_KEYS, *REPLY_KEYS),
}
_CONDITIONS = {name: name for name in RIGHT_BEHAVIOUR} | {"nta": "no_tool", "dt": "distractor"}
_SPLITS: dict[str, Split] = {split: split for split in SPLITS}
_SPLITS |= {"val": "validation", "valid": "validation", "dev": "validation"}
_DECIMAL_COMMA = re.compile(r"-?\d[\d.\s]*,(?:\d{1,2}|\d{4,})")
_EXPONENT = re.compile(r"-?\d+(?:\.\d+)?[eE][-+]\d{1,3}")


@dataclass(frozen=True)
class ParsedItem:
    """An item as its file gives it, before `assign_splits` decides its group and split.

    `group` and `split` are None where the file does not state them. `place` is the file and line.
    """

    item: Item
    place: str
    group: str | None
    split: Split | None


def unwrap_request(fields: dict[str, Any]) -> dict[str, Any]:
    """Move the fields under "request" to the top level, for the logs that API gateways write."""
    request = fields.get("request")
    if not isinstance(request, dict):
        return fields
    return {k: v for k, v in (request | fields).items() if k != "request" and v is not None}


def messages_in(fields: dict[str, Any]) -> list[Message]:
    """All the messages of a record, including any reply at the end."""
    turns, query = first_of(fields, CONVERSATION_KEYS), first_of(fields, QUERY_KEYS)
    if turns is None and query is None:
        keys = ", ".join(fields) or "none"
        raise InterpError(f'the record needs "query" or "messages". Its filled keys: {keys:.200}.')
    if turns is None and not isinstance(query, list):
        turns = [{"role": "user", "content": as_text(query, '"query"')}]
    messages = to_messages(query if turns is None else turns)
    if not any(message["role"] == "user" for message in messages):
        raise InterpError('no message has the role "user". Add one.')
    if (system := to_text(fields.get("system"))) and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system})
    return messages


def parse_item(record: Record, prompt: list[Message]) -> ParsedItem:
    """Make the item whose messages are `prompt`. Its tools are None if the record lists none."""
    fields = record.fields
    tools = first_of(fields, _TOOL_KEYS)
    extras = {key: value for key, value in fields.items() if key not in _KNOWN_KEYS}
    item = Item(
        id=as_text(fields.get("id", f"{record.path.stem}/{record.number}"), '"id"'),
        messages=tuple(map(to_history, prompt)),
        tools=None if tools is None else to_tools(tools),
        condition=_condition(as_text(fields.get("condition", "unlabelled"), '"condition"')),
        expected=tuple(map(_expected, as_list(fields.get("expected"), '"expected"'))),
        answers=_answers(first_of(fields, _ANSWER_KEYS)),
        metadata=extras | as_object(fields.get("metadata", {}), '"metadata"'),
    )
    group = as_text(fields["group"], '"group"') if "group" in fields else None
    return ParsedItem(item, record.place, group, _split(fields.get("split")))


def _condition(name: str) -> str:
    return _CONDITIONS.get(as_key(name.replace("-", " ").rstrip(".")), name)


def _split(name: Any) -> Split | None:
    if name is None:
        return None
    if split := _SPLITS.get(as_key(str(name))):
        return split
    raise InterpError(f"the split is {name!r:.60}. Use train, validation or test.")


def _expected(raw: Any) -> Call:
    outer = as_object(raw, "an expected call")
    call = as_object(outer.get("function", outer), "an expected call")
    if not call.get("name"):
        raise InterpError('an expected call has no name. Write {"name": ..., "arguments": {...}}.')
    arguments = first_of(call, ("arguments", "parameters", "input")) or {}
    alternatives = as_object(call.get("alternatives") or {}, '"alternatives"')
    return Call(
        as_text(call["name"], "an expected call's name"),
        as_object(arguments, "an expected call's arguments"),
        {name: as_list(values, '"alternatives"') for name, values in alternatives.items()},
    )


def _answers(raw: Any) -> tuple[str, ...]:
    if raw is None:
        return ()
    parsed = from_json(raw)
    if isinstance(raw, str) and _DECIMAL_COMMA.fullmatch(raw):
        raise InterpError(
            f"the answer {raw!r} may have a decimal comma. Write a number as 1234.5, "
            f'or other text as the list ["{raw}"].'
        )
    return tuple(map(_answer, parsed if isinstance(parsed, list) else [raw]))


def _answer(raw: Any) -> str:
    text = str(raw) if isinstance(raw, bool) else as_text(raw, "an answer")
    return f"{Decimal(text):f}" if _EXPONENT.fullmatch(text) else text
