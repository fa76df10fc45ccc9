"""Streams logged conversations, each ending in the reply to judge."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from interp.errors import InterpError
from interp.tasks.drafts import messages_in, to_draft
from interp.tasks.files import Row, located, read_rows
from interp.tasks.grouping import query_group
from interp.tasks.item import Item, Message
from interp.tasks.messages import to_reply
from interp.tasks.splits import split_of
from interp.tasks.values import REPLY_KEYS, as_list, as_object, first_of

_REPLY_PARTS = {"content", "message", "tool_calls", "function_call", "refusal"}


@dataclass(frozen=True)
class Conversation:
    item: Item
    reply: Message


def read_conversations(path: str | Path) -> Iterator[Conversation]:
    """The conversations of an OpenAI, Anthropic or ShareGPT log, or a folder of logs."""
    is_empty = True
    # The ids seen so far go to a temporary file, so that memory does not grow with the log.
    with closing(sqlite3.connect("", check_same_thread=False)) as ids:
        ids.execute("CREATE TABLE seen (id TEXT PRIMARY KEY) WITHOUT ROWID")
        for row in read_rows(Path(path).expanduser()):
            with located(row.place):
                conversation = _conversation(row)
                _note_id(ids, conversation.item.id)
            is_empty = False
            yield conversation
    if is_empty:
        raise InterpError(f"{path} holds no conversations. Write one JSON object a line.")


def _note_id(ids: sqlite3.Connection, id: str) -> None:
    try:
        ids.execute("INSERT INTO seen VALUES (?)", (id,))
    except sqlite3.IntegrityError:
        raise InterpError(f"the id {id!r} was used before. Make ids unique or drop them.") from None
    except sqlite3.OperationalError as error:
        raise InterpError(f"cannot keep track of ids ({error}). Free some disk space.") from error


def _conversation(row: Row) -> Conversation:
    fields = dict(row.fields)
    if isinstance(fields.get("request"), dict):
        fields = fields.pop("request") | fields
    messages = messages_in(fields)
    if messages[-1]["role"] == "assistant" and not first_of(fields, REPLY_KEYS):
        reply = messages.pop()
        if "finish_reason" not in reply:
            ending = {key: fields.get(key) for key in ("finish_reason", "stop_reason")}
            reply = to_reply(reply | ending)
    else:
        reply = _separate_reply(first_of(fields, REPLY_KEYS), messages[-1]["role"])
    draft = to_draft(replace(row, fields=fields), messages)
    group = draft.group or query_group(draft.item)
    return Conversation(
        replace(draft.item, group=group, split=draft.split or split_of(group)), reply
    )


def _separate_reply(raw: Any, last_role: str) -> Message:
    if raw is None:
        raise InterpError(
            f"the conversation ends with a {last_role} message, so there is no reply to judge. "
            'End it with the assistant\'s message, or put that in "reply".'
        )
    if not isinstance(raw, dict):
        return to_reply({"content": raw})
    choice = as_object(next(iter(as_list(raw.get("choices"), '"choices"')), raw), "a choice")
    if _REPLY_PARTS.isdisjoint(choice):
        raise InterpError("the response holds no message. Remove the requests that failed.")
    return to_reply(choice)
