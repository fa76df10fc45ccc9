"""Streams logged conversations, each as far as a reply to judge."""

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
from interp.tasks.readers.parse_item import messages_in, to_draft, unwrap_request
from interp.tasks.readers.streaming import OnBroken, refuse
from interp.tasks.splits import split_of

Turns = Literal["last", "all"]

_REPLY_PARTS = {"content", "message", "tool_calls", "function_call", "refusal"}
_MOST_BROKEN_AT_THE_START = 100


@dataclass(frozen=True)
class Conversation:
    item: Item
    reply: Message
    place: str = ""
    turn: int | None = None
    """Which of the assistant's turns the reply is, from 1, if all of them were asked for."""


def read_conversations(
    path: str | Path,
    *,
    turns: Turns = "last",
    catalog: Sequence[Tool] | None = None,
    on_broken: OnBroken = refuse,
) -> Iterator[Conversation]:
    """The conversations of an OpenAI, Anthropic or ShareGPT log, or a folder of logs.

    `catalog` is offered wherever the log does not say what was. A line that cannot be read is
    passed to `on_broken`, once a good one has shown that the file is a log at all.
    """
    check_choices("choice of turns", [turns], ("last", "all"))
    held: list[InterpError] | None = []

    def broken(error: InterpError) -> None:
        if held is None or on_broken is refuse:
            return on_broken(error)
        held.append(error)
        return refuse(held[0]) if len(held) >= _MOST_BROKEN_AT_THE_START else None

    # The ids seen so far go to a temporary file, so that memory does not grow with the log.
    with closing(sqlite3.connect("", check_same_thread=False)) as ids:
        ids.execute("CREATE TABLE seen (id TEXT PRIMARY KEY) WITHOUT ROWID")
        for row in read_rows(Path(path).expanduser(), on_broken=broken):
            try:
                with located(row.place):
                    conversations = _conversations(row, turns, catalog)
                    _note_id(ids, conversations[0].item.id)
            except InterpError as error:
                broken(error)
                continue
            for earlier in held or ():
                on_broken(earlier)
            held = None
            yield from conversations
    if held is not None:
        empty = InterpError(f"{path} holds no conversations. Write one JSON object a line.")
        raise held[0] if held else empty


def _note_id(ids: sqlite3.Connection, id: str) -> None:
    try:
        ids.execute("INSERT INTO seen VALUES (?)", (id,))
    except sqlite3.IntegrityError:
        raise InterpError(f"the id {id!r} was used before. Make ids unique or drop them.") from None
    except sqlite3.OperationalError as error:
        raise InterpError(f"cannot keep track of ids ({error}). Free some disk space.") from error


def _conversations(row: Record, turns: Turns, catalog: Sequence[Tool] | None) -> list[Conversation]:
    fields = unwrap_request(row.fields)
    messages = messages_in(fields)
    _end_with_reply(messages, fields, needed=turns == "last")
    draft = to_draft(replace(row, fields=fields), messages)
    group = draft.group or query_group(draft.item)
    tools = tuple(catalog) if draft.item.tools is None and catalog is not None else draft.item.tools
    whole = replace(draft.item, tools=tools, group=group, split=draft.split or split_of(group))
    asked = next(at for at, message in enumerate(messages) if message["role"] == "user")
    places = [at for at, own in enumerate(messages) if own["role"] == "assistant" and at > asked]
    if not places:
        raise InterpError("the assistant never replies to the user. Remove the conversation.")
    found = []
    for number, at in list(enumerate(places, 1))[-1 if turns == "last" else 0 :]:
        item = replace(whole, messages=whole.messages[:at])
        if at != places[-1]:
            # A record's labels are about its last reply.
            item = replace(item, condition="unlabelled", expected=(), answers=())
        found.append(
            Conversation(item, messages[at], row.place, number if turns == "all" else None)
        )
    return found


def _end_with_reply(messages: list[Message], fields: dict[str, Any], *, needed: bool) -> None:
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
            'End it with the assistant\'s message, put that in "reply", or use --turns all.'
        )


def _separate_reply(raw: Any) -> Message:
    if not isinstance(raw, dict):
        return to_reply({"content": raw})
    choice = as_object(next(iter(as_list(raw.get("choices"), '"choices"')), raw), "a choice")
    if _REPLY_PARTS.isdisjoint(choice):
        raise InterpError("the response holds no message. Remove the requests that failed.")
    return to_reply(choice)
