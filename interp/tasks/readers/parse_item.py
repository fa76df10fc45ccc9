"""Turns a record in the chat format into an item."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from interp.errors import InterpError, warn
from interp.tasks.item import RIGHT_BEHAVIOUR, Call, Item, Message, Split
from interp.tasks.readers.coerce import (
    PROMPT_KEYS,
    REPLY_KEYS,
    as_key,
    as_list,
    as_object,
    as_text,
    first_of,
    from_literal,
)
from interp.tasks.readers.files import Record
from interp.tasks.readers.formats.format import CONTINUES, ID_IN_FILE, RESPONSE_ID
from interp.tasks.readers.message_parts import ARGUMENT_KEYS, to_call
from interp.tasks.readers.messages import to_history
from interp.tasks.readers.tool_schemas import to_tools
from interp.tasks.splits import SPLITS

TOOL_KEYS = ("tools", "functions", "tool")
_ANSWER_KEYS = ("answers", "answer")
_KNOWN_KEYS = {
    *("id", "system", "condition", "group", "split", "expected", "metadata"),
    *(*PROMPT_KEYS, *TOOL_KEYS, *_ANSWER_KEYS, *REPLY_KEYS),
    *(ID_IN_FILE, CONTINUES, RESPONSE_ID),
}
_EXPECTED_KEYS = {"name", "toolName", "function", "id", "type", "alternatives"}
_QUOTED_LIST = re.compile(r"""\[\s*(['"]).*\1\s*\]""", re.DOTALL)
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


def parse_item(record: Record, prompt: list[Message]) -> ParsedItem:
    """Make the item whose messages are `prompt`. Its tools are None if the record lists none."""
    fields = record.fields
    tools = first_of(fields, TOOL_KEYS)
    extras = {key: value for key, value in fields.items() if key not in _KNOWN_KEYS}
    default_id = f"{record.path.stem}/{fields.get(ID_IN_FILE, record.number)}"
    item = Item(
        id=as_text(fields.get("id", default_id), '"id"'),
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
    call = to_call(outer)
    if not call.name:
        raise InterpError('an expected call has no name. Write {"name": ..., "arguments": {...}}.')
    inner = from_literal(outer.get("function"))
    keys = inner if isinstance(inner, dict) else outer
    if keys.keys().isdisjoint(ARGUMENT_KEYS) and (stray := keys.keys() - _EXPECTED_KEYS):
        warn(
            f"An expected call has no arguments, and its key {min(stray)!r:.60} is left out. "
            'Write {"name": ..., "arguments": {...}}.'
        )
    alternatives = as_object(keys.get("alternatives") or {}, '"alternatives"')
    return Call(
        as_text(call.name, "an expected call's name"),
        as_object(call.arguments or {}, "an expected call's arguments"),
        {name: as_list(values, '"alternatives"') for name, values in alternatives.items()},
    )


def _answers(raw: Any) -> tuple[str, ...]:
    if raw is None:
        return ()
    parsed = from_literal(raw)
    if isinstance(parsed, str) and _QUOTED_LIST.fullmatch(parsed):
        raise InterpError(
            f'the answers {raw:.60} are not a valid list. Write them as ["one", "another"].'
        )
    if isinstance(raw, str) and _DECIMAL_COMMA.fullmatch(raw):
        raise InterpError(
            f"the answer {raw!r} may have a decimal comma. Write a number as 1234.5, "
            f'or other text as the list ["{raw}"].'
        )
    return tuple(map(_answer, parsed if isinstance(parsed, list) else [raw]))


def _answer(raw: Any) -> str:
    text = str(raw) if isinstance(raw, bool) else as_text(raw, "an answer")
    return f"{Decimal(text):f}" if _EXPONENT.fullmatch(text) else text
