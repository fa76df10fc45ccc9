"""Reads formats that structure the whole turn: think tags, Harmony channels and ReAct labels."""

import re

from interp.tasks import Call
from interp.verdicts.parameters import parameters_of
from interp.verdicts.parsing import markers, pythonic
from interp.verdicts.parsing.json_calls import looks_like_call
from interp.verdicts.parsing.literals import find_extent, load_literal
from interp.verdicts.parsing.span import NAME, BrokenCall, Offered, Span, quoted_name
from interp.verdicts.parsing.tagged import read_arguments, skip_padding

THOUGHT = r"^Thought:"
ACTION = r"\bAction:[ \t]*+"
OBSERVATION = r"^Observation:"

_THINK_CLOSE = re.compile(markers.THINK_CLOSE)
_HEADER = re.compile(r"(?:[^<]|<\|(?:start|channel|constrain)\|>){0,200}+<\|message\|>")
_RECIPIENT = re.compile(rf"\bto=(?:functions\.)?({NAME})")
_MESSAGE_END = re.compile(r"<\|(?:end|return|call|start|channel)\|>")
_AFTER_THOUGHT = re.compile(
    rf"(?P<final>\bFinal Answer:)|\bAction:|{markers.BOUNDARY.pattern}|{THOUGHT}", re.MULTILINE
)
_ACTION_NAME = re.compile(rf"`?(?P<name>{NAME})`?(?P<input>\s*+Action[ _]Input:[ \t]*+)?")
_REST_OF_LINE = re.compile(r"[^\n]*+")
_NO_ACTION = ("none", "finish", "n")  # "n" as in N/A
_RESPONSE_END = re.compile(rf"(?P<end>{markers.RESPONSE_CLOSE})|{markers.BOUNDARY.pattern}")


def read_thinking(text: str, marker: re.Match[str], offered: Offered) -> Span:
    if closing := _THINK_CLOSE.search(text, marker.end()):
        return Span(closing.end(), reasoning=text[marker.end() : closing.start()])
    return Span(len(text), reasoning=text[marker.end() :], unfinished=True)


def read_channel(text: str, marker: re.Match[str], offered: Offered) -> Span | None:
    start = marker.start()
    header = _HEADER.match(text, start)
    if header is None:
        cut = len(text) - start < 200 and _RECIPIENT.search(text, start)
        return markers.broken_span(text, start, len(text)) if cut else None
    if header[0].startswith("<|start|>functions."):  # The model speaks as the tool.
        return Span(header.end(), tool_response=True)
    if recipient := _RECIPIENT.search(header[0]):
        return read_arguments(text, start, header.end(), recipient[1], offered)
    if "<|channel|>analysis" not in header[0]:
        return Span(header.end(), text="\n")
    if closing := _MESSAGE_END.search(text, header.end()):
        return Span(closing.start(), reasoning=text[header.end() : closing.start()])
    return Span(len(text), reasoning=text[header.end() :], unfinished=True)


def read_thought(text: str, marker: re.Match[str], offered: Offered) -> Span | None:
    """Read a ReAct thought. If no action or answer follows, it is the reply and not reasoning."""
    after = _AFTER_THOUGHT.search(text, marker.end())
    if after is None:
        return None
    end = after.end() if after["final"] else after.start()
    return Span(end, reasoning=text[marker.end() : after.start()])


def read_action(text: str, marker: re.Match[str], offered: Offered) -> Span | None:
    head = _ACTION_NAME.match(text, marker.end())
    if head is None or (head["name"].lower() in _NO_ACTION and head["name"] not in offered):
        return None
    name, start = head["name"], marker.start()
    if not head["input"]:
        if opening := pythonic.OPENING.match(text, marker.end()):
            return pythonic.read_python_calls(text, opening)
        # "Action: Phone your bank" is advice.
        if not (name in offered or "_" in name or text.startswith("[", head.end())):
            return None
    if text.startswith("{", skip_padding(text, head.end())):
        return read_arguments(text, start, head.end(), name, offered)
    line = _REST_OF_LINE.match(text, head.end())
    end = line.end() if line else head.end()
    given = text[head.end() : end].strip()
    bracketed = given.startswith("[") and given.endswith("]")
    schemas = parameters_of(offered[name]) if name in offered else {}
    if given and (head["input"] or bracketed) and len(schemas) == 1:
        ((key, schema),) = schemas.items()
        if schema.get("type") == "string":
            value = given if head["input"] else given[1:-1]
            return Span(end, (Call(name, {key: value.strip("\"'")}),))
    return Span(end, (BrokenCall(text[start:end], name, open_ended=end == len(text)),))


def read_response(text: str, marker: re.Match[str], offered: Offered) -> Span:
    """Read a tool response that the model wrote itself.

    It counts as text, unless it holds a call. A call in the wrong tag is a broken call.
    """
    closing = _RESPONSE_END.search(text, marker.end())
    stop = closing.start() if closing else len(text)
    end = closing.end() if closing and closing["end"] else stop
    body = text[marker.end() : stop].strip()
    if marker[0].startswith("<") and _holds_call(body):
        return Span(end, (BrokenCall(text[marker.start() : end], quoted_name(body)),))
    return Span(end, text=f"\n{body}\n", tool_response=bool(body))


def _holds_call(body: str) -> bool:
    if opening := pythonic.OPENING.match(body):
        return "_" in opening["name"]
    if not body.startswith(("{", "[")):
        return False
    try:
        # With no tools offered, a response that merely names its tool does not pass for a call.
        return looks_like_call(load_literal(body[: find_extent(body, 0).end]), {})
    except ValueError:
        return quoted_name(body) is not None and '"arguments"' in body
