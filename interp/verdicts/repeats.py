"""Detects a call that repeats an earlier one and can only get the same response."""

import re
from collections.abc import Iterator, Sequence

from interp.tasks import Call, Item, Message
from interp.verdicts.parsing import parse_reply

_MAY_CHANGE = re.compile(
    r"time[d ]*out|try again|retry|temporar|unavailable|rate.?limit|pending|in.progress|queued",
    re.IGNORECASE,
)
_ASKS_AFRESH = re.compile(
    r"\b(?:again|another|more|now|yet|still|refresh|retry|recheck|latest|updated?)\b", re.IGNORECASE
)


def is_same_call(one: Call, other: Call) -> bool:
    return one.name == other.name and one.arguments == other.arguments


def repeats_history(call: Call, item: Item) -> bool:
    """Whether the conversation already has this call, and its response is unlikely to change.

    A repeat is allowed if the last two responses differed, or if the only one was temporary, such
    as a time-out or "pending".
    """
    responses = [text for past, text in _exchanges(item) if is_same_call(call, past)]
    if len(responses) > 1:
        return responses[-1] == responses[-2]
    return len(responses) == 1 and not _MAY_CHANGE.search(responses[0])


def _exchanges(item: Item) -> Iterator[tuple[Call, str]]:
    """Yield each earlier call with its response, since the user last asked to check again."""
    pending: list[tuple[str | None, Call]] = []
    for message in _since_fresh_request(item.messages):
        if message["role"] == "assistant":
            calls = parse_reply(message, item.tools).calls
            ids = [entry.get("id") for entry in message.get("tool_calls") or ()]
            ids = ids if len(ids) == len(calls) else [None] * len(calls)
            pending = list(zip(ids, calls, strict=True))
        elif pending and (message["role"] == "tool" or is_wrapped_response(message)):
            wanted = message.get("tool_call_id")
            index = next((i for i, (id_, _) in enumerate(pending) if id_ == wanted), 0)
            yield pending.pop(index)[1], str(message.get("content"))


def _since_fresh_request(messages: Sequence[Message]) -> Sequence[Message]:
    for index, message in reversed(list(enumerate(messages))):
        spoken = message["role"] == "user" and not is_wrapped_response(message)
        if spoken and _ASKS_AFRESH.search(message["content"]):
            return messages[index:]
    return messages


def is_wrapped_response(message: Message) -> bool:
    """Whether a message holds a tool's result, as templates without a tool role write it."""
    return str(message.get("content")).lstrip().startswith(("<tool_response>", "Observation:"))
