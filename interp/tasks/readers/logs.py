"""Reads logged conversations one at a time, and separates each reply from what came before it."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from interp.errors import InterpError, check_choices
from interp.tasks.item import Item, Message, Tool
from interp.tasks.readers.coerce import as_list, as_text, first_of
from interp.tasks.readers.files import located, read_records
from interp.tasks.readers.grouping import query_group
from interp.tasks.readers.handoffs import answered_tools
from interp.tasks.readers.output_tools import output_tools
from interp.tasks.readers.parse_item import TOOL_KEYS, parse_item
from interp.tasks.readers.streaming import OnBroken, refuse
from interp.tasks.readers.tool_schemas import provider_tools, to_tools
from interp.tasks.readers.traces import Exchange, exchanges_in
from interp.tasks.splits import split_of

Turns = Literal["last", "all"]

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
    """Read the conversations of a log.

    The log may come from the API of OpenAI, Anthropic, Gemini or Bedrock, or from the Vercel AI
    SDK, LangChain, LangSmith, OpenTelemetry, Langfuse, Inspect, tau-bench or ShareGPT. In a trace,
    each call to the model is a conversation. The log is streamed, so it may be larger than memory.

    Args:
        path: A JSON Lines, JSON, CSV or Inspect `.eval` file, or a folder of them.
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
        records = read_records(Path(path).expanduser(), on_broken=broken)
        for exchange in exchanges_in(records, broken):
            try:
                with located(exchange.record.place):
                    conversations = _conversations(exchange, turns, catalog)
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
    exchange: Exchange, turns: Turns, catalog: Sequence[Tool] | None
) -> list[Conversation]:
    record, messages = exchange.record, exchange.transcript.messages
    if turns == "last" and not exchange.transcript.ends_with_reply:
        raise InterpError(
            f"the conversation ends with a {messages[-1]['role']} message, so there is no reply to "
            'judge. End it with the assistant\'s message, put that in "reply", or use --turns all '
            '(turns="all" in Python).'
        )
    parsed = parse_item(record, messages)
    group = parsed.group or query_group(parsed.item)
    whole = _with_tools(parsed.item, exchange, catalog)
    whole = replace(whole, group=group, split=parsed.split or split_of(group))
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
        is_last = at == reply_positions[-1]
        if at in exchange.seen and not is_last:
            continue
        item = replace(whole, messages=whole.messages[:at])
        if not is_last:
            # A record's labels are about its last reply.
            item = replace(item, condition="unlabelled", expected=(), answers=())
        # A catalog is for every turn, but a request's own tools are for its reply alone.
        if at < exchange.transcript.history and parsed.item.tools is not None:
            item = _with_earlier_tools(item, answered_tools(messages, at))
        conversations.append(
            Conversation(item, messages[at], record.place, number if turns == "all" else None)
        )
    return conversations


def _with_earlier_tools(item: Item, answered: list[str]) -> Item:
    offered = {tool.name for tool in item.tools or ()}
    earlier = [name for name in answered if name not in offered]
    return replace(item, metadata=item.metadata | {"earlier_tools": earlier}) if earlier else item


def _with_tools(item: Item, exchange: Exchange, catalog: Sequence[Tool] | None) -> Item:
    """Complete an item's tools, and note which are the provider's and which carry the answer."""
    fields, transcript = exchange.record.fields, exchange.transcript
    if item.tools is None and catalog is not None:
        item = replace(item, tools=tuple(catalog))
    by_provider = [*provider_tools(first_of(fields, TOOL_KEYS)), *transcript.provider_tools]
    for added in transcript.added_tools:
        tools = to_tools(added.definitions)
        if added.by_provider:
            by_provider += (tool.name for tool in tools)
        elif item.tools is not None:
            item = item.with_tools(tools)
    called = [c["function"]["name"] for m in transcript.messages for c in m.get("tool_calls", ())]
    offered = None if item.tools is None else [tool.name for tool in item.tools]
    special = {"provider_tools": by_provider, "output_tools": output_tools(fields, offered, called)}
    metadata = dict(item.metadata)
    for key, names in special.items():
        stated = [as_text(name, f'"{key}"') for name in as_list(metadata.get(key), f'"{key}"')]
        if names or stated:
            metadata[key] = list(dict.fromkeys([*stated, *names]))
    return replace(item, metadata=metadata)
