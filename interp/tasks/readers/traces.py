"""Turns each record of a log into the exchanges with the model that it holds.

Most records hold one. A trace holds one for each call to the model, and its spans may be spread
over several records. A call that logs only its new messages is joined to the calls before it.
"""

import json
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from interp.errors import InterpError
from interp.tasks.item import Message
from interp.tasks.readers.coerce import PROMPT_KEYS, from_literal, without
from interp.tasks.readers.content_blocks import first_reading
from interp.tasks.readers.exchanges import (
    check_has_request,
    in_chat_format,
    logged_messages,
    with_reply,
)
from interp.tasks.readers.files import Record, located
from interp.tasks.readers.formats import FORMATS
from interp.tasks.readers.formats.format import CONTINUES, RESPONSE_ID, Fields, Step
from interp.tasks.readers.messages import EARLIER_MESSAGES, Transcript, to_tool_message
from interp.tasks.readers.responses import is_response
from interp.tasks.readers.stray_calls import may_hold_call
from interp.tasks.readers.streaming import OnBroken

MAX_OPEN_TRACES = 200
"""How many of the latest traces and stored responses a later record can continue."""

_READERS = [format.trace for format in FORMATS.values() if format.trace]
_CONVERSATION_KEYS = PROMPT_KEYS | {"contents", "request", "traj"}
_REQUEST_KEYS = _CONVERSATION_KEYS | {"input"}


@dataclass(frozen=True)
class Exchange:
    """A record in the chat format, and its messages with the reply at their end."""

    record: Record
    transcript: Transcript
    seen: frozenset[int] = frozenset()
    """The positions of the replies that an earlier exchange of the same conversation gave."""


@dataclass
class _Trace:
    """What is remembered of a conversation while more of it may follow."""

    transcript: Transcript | None = None
    results: list[Message] = field(default_factory=list)
    """The results of the tools that have run since the last call to the model."""
    failed: set[tuple[int, Any]] = field(default_factory=set)
    """The position of each failed result among the messages, and the id of its call."""
    replies: set[int] = field(default_factory=set)
    """A hash of each reply that it has given."""
    summary: tuple[Record, Step] | None = None
    has_model_calls: bool = False


def steps_in(fields: Fields) -> list[Step] | None:
    """The steps of a record in order of time, or None if it is not a trace or a span."""
    steps = first_reading(_READERS, fields) if _CONVERSATION_KEYS.isdisjoint(fields) else None
    return steps and sorted(steps, key=lambda step: str(step.start or ""))


def exchanges_in(records: Iterable[Record], on_broken: OnBroken) -> Iterator[Exchange]:
    reader = _Reader(on_broken)
    for record in records:
        yield from reader.read(record)
        yield from reader.forget(keep=MAX_OPEN_TRACES)
    yield from reader.forget(keep=0)


class _Reader:
    def __init__(self, on_broken: OnBroken) -> None:
        self.on_broken = on_broken
        self.traces: OrderedDict[str, _Trace] = OrderedDict()

    def read(self, record: Record) -> Iterator[Exchange]:
        steps: list[Step] | None = []
        with self._reporting(record.place):
            steps = steps_in(record.fields)
        if steps is None:
            yield from self._read_request(record)
        for number, step in enumerate(steps or (), 1):
            step = replace(step, id=step.id or f"{record.path.stem}/{record.number}/{number}")
            trace = self._trace(step.trace or f"{record.place} {record.number}")
            if step.kind == "summary":
                trace.summary = (record, step)
            else:
                yield from self._read_step(record, step, trace)

    def forget(self, keep: int) -> Iterator[Exchange]:
        while len(self.traces) > keep:
            _, trace = self.traces.popitem(last=False)
            if trace.summary and not trace.has_model_calls:
                yield from self._read_step(*trace.summary, trace)

    @contextmanager
    def _reporting(self, place: str) -> Iterator[None]:
        try:
            with located(place):
                yield
        except InterpError as error:
            self.on_broken(error)

    def _trace(self, name: Any) -> _Trace:
        trace = self.traces.setdefault(str(name), _Trace())
        self.traces.move_to_end(str(name))
        return trace

    def _read_request(self, record: Record) -> list[Exchange]:
        with self._reporting(record.place):
            fields = in_chat_format(record.fields)
            earlier = self.traces.get(str(fields.get(CONTINUES)))
            trace = (
                _Trace(earlier.transcript, replies=set(earlier.replies)) if earlier else _Trace()
            )
            exchange = _exchange(replace(record, fields=fields), trace, is_step=False)
            if RESPONSE_ID in fields:
                remembered = self._trace(fields[RESPONSE_ID])
                _remember(remembered, exchange)
            return [exchange]
        return []

    def _read_step(self, record: Record, step: Step, trace: _Trace) -> list[Exchange]:
        with self._reporting(f"{record.place}, span {step.id!s:.60}"):
            if step.result:
                trace.results.append(to_tool_message(step.result))
                return []
            trace.has_model_calls = True
            fields = _fields_of(step, can_continue=trace.transcript is not None)
            exchange = _exchange(replace(record, fields=fields), trace, is_step=True)
            _remember(trace, exchange)
            return [exchange]
        return []


def _exchange(record: Record, trace: _Trace, *, is_step: bool) -> Exchange:
    prompt = logged_messages(record.fields)
    roles = {message["role"] for message in prompt.messages}
    if is_step and roles == {"system"} and record.fields.get("messages"):
        # A chain may put its whole prompt in the system message.
        prompt.messages[-1] = prompt.messages[-1] | {"role": "user"}
    elif CONTINUES in record.fields or (is_step and "user" not in roles):
        prompt = _continued(trace, prompt)
    _mark_failures(prompt.messages, trace)
    check_has_request(prompt.messages)
    seen = frozenset(
        at
        for at, message in enumerate(prompt.messages if trace.replies else ())
        if _hash(message) in trace.replies
    )
    if is_step:
        # The output of a span is a reply of its own, even after a message of the assistant.
        prompt.ends_with_reply = False
    whole = with_reply(prompt, record.fields)
    return Exchange(
        replace(record, fields=without(record.fields, CONTINUES, RESPONSE_ID)), whole, seen
    )


def _remember(trace: _Trace, exchange: Exchange) -> None:
    messages = exchange.transcript.messages
    trace.transcript = exchange.transcript
    trace.replies |= {_hash(message) for message in messages if message["role"] == "assistant"}


def _hash(message: Message) -> int:
    calls = [call["function"] for call in message.get("tool_calls", ())]
    return hash(json.dumps([message["role"], message["content"], calls], sort_keys=True))


def _continued(trace: _Trace, new: Transcript) -> Transcript:
    """Put the new messages of a request after what came before them."""
    earlier = trace.transcript or Transcript([{"role": "user", "content": EARLIER_MESSAGES}])
    system = [m for m in (*new.messages[:1], *earlier.messages[:1]) if m["role"] == "system"][:1]
    before, after = (
        [m for at, m in enumerate(transcript.messages) if at or m["role"] != "system"]
        for transcript in (earlier, new)
    )
    results = [] if after else _awaited_results(before, trace.results)
    return replace(
        earlier + new, messages=[*system, *before, *results, *after], ends_with_reply=False
    )


def _awaited_results(messages: list[Message], results: list[Message]) -> list[Message]:
    """Take the results of the tools that have run, each with the id of the call that it answers."""
    answered = {message.get("tool_call_id") for message in messages}
    waiting = [
        c for m in messages for c in m.get("tool_calls", ()) if c.get("id", "") not in answered
    ]
    taken = []
    for result in results:
        by_id = [call for call in waiting if call.get("id", "") == result.get("tool_call_id")]
        by_name = [call for call in waiting if call["function"]["name"] == result.get("name")]
        if call := next(iter(by_id or by_name), None):
            waiting.remove(call)
            result = result | ({"tool_call_id": call["id"]} if "id" in call else {})
        taken.append(result)
    return taken


def _mark_failures(messages: list[Message], trace: _Trace) -> None:
    """Mark the results whose own spans say that the tool failed."""
    ids = [message.get("tool_call_id") for message in messages]
    for result in (result for result in trace.results if result.get("is_error")):
        call_id = result.get("tool_call_id") or _latest_call(messages, result.get("name"))
        if call_id and call_id in ids:
            trace.failed.add((len(ids) - 1 - ids[::-1].index(call_id), call_id))
    trace.results.clear()
    for at, _ in trace.failed.intersection(enumerate(ids)):
        messages[at] = messages[at] | {"is_error": True}


def _latest_call(messages: list[Message], name: Any) -> Any:
    """The id of the last turn's call to a tool, or None unless there is exactly one."""
    calls = next((m["tool_calls"] for m in reversed(messages) if "tool_calls" in m), ())
    ids = [call.get("id") for call in calls if call["function"]["name"] == name]
    return ids[0] if len(ids) == 1 else None


def _fields_of(step: Step, *, can_continue: bool) -> Fields:
    """Write a call to the model as a record in the chat format."""
    if step.response in (None, "", [], {}):
        raise InterpError(
            "the call to the model has no output. Remove the calls that failed, and make sure that "
            "the tracer records the content of messages."
        )
    response = step.response
    if isinstance(response, dict) and not (is_response(response) or may_hold_call(response)):
        is_message = not response.keys().isdisjoint(("content", "text", "error"))
        # What is left is the structured answer of the model.
        response = response if is_message else json.dumps(response, ensure_ascii=False)
    fields = in_chat_format(_request(step.request, can_continue) | {"response": response})
    conversation = step.session or step.trace
    defaults = {"system": step.system, "tools": step.tools, "group": conversation}
    merged = defaults | fields | {"id": step.id}
    return {key: value for key, value in merged.items() if value is not None}


def _request(logged: Any, can_continue: bool) -> Fields:
    request = from_literal(logged)
    if isinstance(request, dict) and isinstance(request.get("kwargs"), dict):
        request = request if "lc" in request else request["kwargs"]
    if isinstance(request, list) or (isinstance(request, dict) and request.keys() & {"role", "lc"}):
        return {"messages": request}
    if isinstance(request, dict) and not _REQUEST_KEYS.isdisjoint(request):
        return {"model": ""} | request
    if isinstance(request, str) and request:
        return {"query": request}
    if can_continue:
        return {"messages": []}
    raise InterpError(
        "the call to the model has no messages in its input. "
        "Make sure that the tracer records the content of messages."
    )
