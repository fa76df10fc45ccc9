"""Detects a call that repeats an earlier one and can only get the same response."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from interp.tasks import Call, Item, Message, Tool
from interp.tasks.readers.failures import is_failure
from interp.verdicts.claims.sentences import clip
from interp.verdicts.parameters import required_of
from interp.verdicts.parsing import parse_reply
from interp.verdicts.tool_names import is_output_tool, is_same_tool, tools_named

_TEMPORARY = re.compile(
    r"time[d ]*out|try again|retry|temporar|unavailable|rate.?limit|too many requests|overloaded",
    re.IGNORECASE,
)
_WAITING = re.compile(
    r"pending|in.progress|queued|still running|not ready|status\W{1,4}(?:running|processing)",
    re.IGNORECASE,
)
_ASKS_AFRESH = re.compile(
    r"\b(?:again|another|more|now|yet|still|refresh|retry|try|recheck|latest|updated?)\b",
    re.IGNORECASE,
)
_OFFERS_AFRESH = re.compile(r"\b(?:again|retry)\b", re.IGNORECASE)
_MOST_MESSAGES = 60
"""How far back a repeat is looked for, so that a turn costs the same in a log of any length."""
# These are matched against the words of a tool's name.
_READING = re.compile(
    r"\b(?:get|list|search|find|look(?:up)?|read|fetch|view|show|check|describe|retrieve|count"
    r"|grep|glob|calculat(?:e|or)|compute|convert|think)\b"
)
_WRITING = re.compile(
    r"\b(?:and|or|check (?:in|out)|set|add|create|update|delete|remove|replace)\b"
)
_VARYING = re.compile(
    r"^(?:roll|flip|toss|shuffle|next|wait|sleep|poll|draw|deal|sample|pop|increment)\b(?! back)"
    r"|\b(?:random|screenshot|snapshot|scroll|click|press|uuid)\b"
)
_GENERATING = re.compile(r"^(?:generate|suggest|pick|brainstorm)\b")
_LIVE = re.compile(r"\b(?:status|progress|latest|live|now|clock|ping|health|refresh|logs?|tail)\b")
_RUNS_A_PROGRAM = re.compile(r"\b(?:run|exec\w*|shell|bash|terminal|command|python|code)\b")

# Every reply of a log is judged with the turns before it, so each result is read many times.
_is_failure = lru_cache(4 * _MOST_MESSAGES)(is_failure)


@dataclass(frozen=True)
class _Exchange:
    """An earlier call and its response."""

    call: Call
    response: str
    failed: bool
    before_the_user_spoke: bool


def is_same_call(one: Call, other: Call) -> bool:
    return one.arguments == other.arguments and is_same_tool(one.name, other.name)


def varies_by_nature(name: str) -> bool:
    """Whether a tool's name shows that it is meant to be repeated, as in `roll_die`."""
    return _VARYING.search(_spaced(name)) is not None


def may_give_another_result(call: Call, tools: Sequence[Tool]) -> bool:
    """Whether two calls in one reply may get different results, as two of `generate_topic` may.

    `tools` are the offered tools that have the call's name.
    """
    has_no_input = not call.arguments and not any(map(required_of, tools))
    is_random = any(re.search(r"\brandom", tool.description, re.IGNORECASE) for tool in tools)
    return has_no_input or is_random or _GENERATING.search(_spaced(call.name)) is not None


def _spaced(name: str) -> str:
    """The words of a tool's name, without the prefix of its MCP server."""
    unprefixed = name.rpartition("__")[2]
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", unprefixed).lower()


class CallHistory:
    """The calls of a conversation since the user last asked for something to be done again."""

    def __init__(self, item: Item) -> None:
        self._item = item

    def settled_response(self, call: Call) -> str | None:
        """The response that this call has had, or None if it is new or may get another this time.

        A response may change if the last two differed, if it says "pending", if the only one was a
        temporary error, or if another call may have changed something since. A lookup may also be
        repeated after the user has spoken. A tool whose result may change by itself is settled
        only by two responses that are the same.
        """
        same: list[_Exchange] = []
        for past in self._exchanges:
            if is_same_call(call, past.call):
                same.append(past)
            elif same and self._may_have_written(past):
                same = []
        if not same or _WAITING.search(same[-1].response):
            return None
        last = same[-1]
        if last.before_the_user_spoke and self._only_reads(call.name):
            return None
        if len(same) > 1:
            return last.response if last.response == same[-2].response else None
        if _TEMPORARY.search(last.response) or (not last.failed and self._may_change(call)):
            return None
        return last.response

    def _may_change(self, call: Call) -> bool:
        is_live = _LIVE.search(_spaced(call.name)) and not _WRITING.search(_spaced(call.name))
        return bool(is_live) or may_give_another_result(call, tools_named(call.name, self._item))

    def _may_have_written(self, past: _Exchange) -> bool:
        # A program that fails may have done part of its work.
        did_work = not past.failed or _RUNS_A_PROGRAM.search(_spaced(past.call.name))
        return bool(did_work) and not self._only_reads(past.call.name)

    def _only_reads(self, name: str) -> bool:
        words = _spaced(name)
        reads = _READING.search(words) is not None and not _WRITING.search(words)
        return reads or is_output_tool(name, self._item)

    @cached_property
    def _exchanges(self) -> list[_Exchange]:
        return list(_read_exchanges(self._item))


def _read_exchanges(item: Item) -> Iterator[_Exchange]:
    messages = _since_fresh_request(item.messages[-_MOST_MESSAGES:])
    last_spoken = max((i for i, message in enumerate(messages) if _is_spoken(message)), default=-1)
    pending: dict[str | int, Call] = {}
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            pending = _calls_by_id(message, item)
        elif pending and (message["role"] == "tool" or is_wrapped_response(message)):
            wanted = message.get("tool_call_id")
            call = pending.pop(str(wanted) if str(wanted) in pending else next(iter(pending)))
            response = str(message.get("content"))
            failed = bool(message.get("is_error") or _is_failure(clip(response)))
            yield _Exchange(call, response, failed, before_the_user_spoke=index < last_spoken)


def _calls_by_id(message: Message, item: Item) -> dict[str | int, Call]:
    """A turn's calls by id, or by position if the ids do not tell them apart."""
    calls = parse_reply(message, item.tools).calls
    ids = [str(entry.get("id")) for entry in message.get("tool_calls") or ()]
    if len(set(ids)) == len(ids) == len(calls):
        return dict(zip(ids, calls, strict=True))
    return dict(enumerate(calls))


def _since_fresh_request(messages: Sequence[Message]) -> Sequence[Message]:
    for index in reversed(range(len(messages))):
        if not _is_spoken(messages[index]):
            continue
        before = messages[max(0, index - 1)]
        offered = before["role"] == "assistant" and _OFFERS_AFRESH.search(
            str(before.get("content"))
        )
        if offered or _ASKS_AFRESH.search(messages[index]["content"]):
            return messages[index:]
    return messages


def _is_spoken(message: Message) -> bool:
    return message["role"] == "user" and not is_wrapped_response(message)


def is_wrapped_response(message: Message) -> bool:
    """Whether a message holds a tool's result, as templates without a tool role write it."""
    return str(message.get("content")).lstrip().startswith(("<tool_response>", "Observation:"))
