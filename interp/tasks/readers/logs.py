"""Reads logged conversations one at a time, and separates each reply from what came before it."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from interp.errors import InterpError, check_choices
from interp.tasks.item import Item, Message, Tool
from interp.tasks.readers.coerce import REPLY_KEYS, as_list, as_object, first_of
from interp.tasks.readers.files import Record, located, read_rows
from interp.tasks.readers.grouping import query_group
from interp.tasks.readers.messages import to_history, to_reply
from interp.tasks.readers.parse_item import messages_in, parse_item, unwrap_request
from interp.tasks.readers.streaming import OnBroken, refuse
from interp.tasks.splits import split_of

Turns = Literal["last", "all"]

_REPLY_PARTS = {"content", "message", "tool_calls", "function_call", "refusal"}
_MOST_BROKEN_AT_THE_START = 100


@dataclass(frozen=True)
class Conversation:
    """A logged reply to judge, with the conversation that led up to it.

    Attributes:
        item: The messages before the reply, and the tools that were offered.
        reply: The assistant's message.
        place: The file and line that it was read from.
        turn: Which of the assistant's turns the reply is, from 1. It is None unless the log was
            read with `turns="all"`.
    """

    item: Item
    reply: Message
    place: str = ""
    turn: int | None = None


def read_conversations(
    path: str | Path,
    *,
    turns: Turns = "last",
    catalog: Sequence[Tool] | None = None,
    on_broken: OnBroken = refuse,
) -> Iterator[Conversation]:
    """Read the conversations of an OpenAI, Anthropic or ShareGPT log.

    The log is streamed, so it may be larger than memory.

    Args:
        path: A JSON Lines, JSON or CSV file, or a folder of them.
        turns: "last" yields the last reply of each conversation, and "all" yields every reply.
        catalog: The tools to assume wherever the log does not record which were offered.
        on_broken: Called with the error of each record that cannot be read. By default it raises
            the error. If it returns, the record is skipped.

    Yields:
        One `Conversation` for each reply, in the order of the log.

    Raises:
        InterpError: If the file cannot be read or holds no conversation. A file whose first 100
            records are all broken is refused, whatever `on_broken` does.

    Example:
        ```python
        from interp.tasks import read_conversations

        for conversation in read_conversations("logs.jsonl", turns="all"):
            print(conversation.item.query, conversation.reply["content"])
        ```
    """
    check_choices("choice of turns", [turns], ("last", "all"))
    # Errors are held back until one good record shows that the file is a log at all.
    early_errors: list[InterpError] | None = []

    def broken(error: InterpError) -> None:
        if early_errors is None or on_broken is refuse:
            return on_broken(error)
        early_errors.append(error)
        return refuse(early_errors[0]) if len(early_errors) >= _MOST_BROKEN_AT_THE_START else None

    # The ids seen so far go to a temporary file, so that memory does not grow with the log.
    with closing(sqlite3.connect("", check_same_thread=False)) as ids:
        ids.execute("CREATE TABLE seen (id TEXT PRIMARY KEY) WITHOUT ROWID")
        for record in read_rows(Path(path).expanduser(), on_broken=broken):
            try:
                with located(record.place):
                    conversations = _conversations(record, turns, catalog)
                    _note_id(ids, conversations[0].item.id)
            except InterpError as error:
                broken(error)
                continue
            for earlier in early_errors or ():
                on_broken(earlier)
            early_errors = None
            yield from conversations
    if early_errors is not None:
        empty = InterpError(f"{path} holds no conversations. Write one JSON object a line.")
        raise early_errors[0] if early_errors else empty


def _note_id(ids: sqlite3.Connection, id: str) -> None:
    try:
        ids.execute("INSERT INTO seen VALUES (?)", (id,))
    except sqlite3.IntegrityError:
        raise InterpError(f"the id {id!r} was used before. Make ids unique or drop them.") from None
    except sqlite3.OperationalError as error:
        raise InterpError(f"cannot keep track of ids ({error}). Free some disk space.") from error


def _conversations(
    record: Record, turns: Turns, catalog: Sequence[Tool] | None
) -> list[Conversation]:
    fields = unwrap_request(record.fields)
    messages = messages_in(fields)
    _end_with_reply(messages, fields, needed=turns == "last")
    parsed = parse_item(replace(record, fields=fields), messages)
    group = parsed.group or query_group(parsed.item)
    tools = (
        tuple(catalog) if parsed.item.tools is None and catalog is not None else parsed.item.tools
    )
    whole = replace(parsed.item, tools=tools, group=group, split=parsed.split or split_of(group))
    first_request = next(at for at, message in enumerate(messages) if message["role"] == "user")
    reply_positions = [
        at
        for at, message in enumerate(messages)
        if message["role"] == "assistant" and at > first_request
    ]
    if not reply_positions:
        raise InterpError("the assistant never replies to the user. Remove the conversation.")
    conversations = []
    for number, at in list(enumerate(reply_positions, 1))[-1 if turns == "last" else 0 :]:
        item = replace(whole, messages=whole.messages[:at])
        if at != reply_positions[-1]:
            # A record's labels are about its last reply.
            item = replace(item, condition="unlabelled", expected=(), answers=())
        conversations.append(
            Conversation(item, messages[at], record.place, number if turns == "all" else None)
        )
    return conversations


def _end_with_reply(messages: list[Message], fields: dict[str, Any], *, needed: bool) -> None:
    """Make the reply the last of `messages`, if the record keeps it under a separate key."""
    separate, last = first_of(fields, REPLY_KEYS), messages[-1]
    if last["role"] == "assistant" and not separate:
        if "finish_reason" not in last:
            ending = {key: fields.get(key) for key in ("finish_reason", "stop_reason")}
            messages[-1] = to_reply(last | ending)
    elif separate is not None:
        reply = _separate_reply(separate)
        if last["role"] == "assistant" and to_history(last) == to_history(reply):
            messages.pop()
        messages.append(reply)
    elif needed:
        raise InterpError(
            f"the conversation ends with a {last['role']} message, so there is no reply to judge. "
            'End it with the assistant\'s message, put that in "reply", or use --turns all '
            '(turns="all" in Python).'
        )


def _separate_reply(raw: Any) -> Message:
    if not isinstance(raw, dict):
        return to_reply({"content": raw})
    choice = as_object(next(iter(as_list(raw.get("choices"), '"choices"')), raw), "a choice")
    if _REPLY_PARTS.isdisjoint(choice):
        raise InterpError("the response holds no message. Remove the requests that failed.")
    return to_reply(choice)
