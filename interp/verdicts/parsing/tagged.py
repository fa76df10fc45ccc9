"""Reads calls that a tag or special token announces. What follows one is never taken for prose."""

import re

from interp.verdicts.parameters import parameters_of
from interp.verdicts.parsing import gemma, pythonic
from interp.verdicts.parsing.json_calls import to_attempts, to_call
from interp.verdicts.parsing.literals import find_extent, from_bare_text, load_literal
from interp.verdicts.parsing.markers import BAR, GAP, OPENER, PREFIX, broken_span
from interp.verdicts.parsing.span import NAME, Offered, Span

PADDING = re.compile(r"\s*+(?:```(?:json|python)?\s*+)?")

_SEPARATOR = rf"<{BAR}tool{GAP}sep{BAR}>"
_NAME_FIRST = re.compile(  # Mistral, DeepSeek, Kimi and GLM
    rf"(?:function{_SEPARATOR}|functions\.)?(?P<name>{NAME})(?::\d++)?(?:\[CALL_ID\]\w*+)?"
    rf"(?:\[ARGS\]|{_SEPARATOR}|<\|tool_call_argument_begin\|>)?"
    rf"{PADDING.pattern}(?=[{{<])"
)
_FUNCTION_NAME = re.compile(rf"""["']?(?P<name>{NAME})["']?>""")
_PARAMETER = (
    rf"""\s*+(?:<{PREFIX}parameter(?:=| name=)["']?(?P<key>[^<>"'\n]{{1,128}}+)[^<>]{{0,32}}>"""
    r"|<arg_key>(?P<glm_key>[^<>]{1,128})</arg_key>\s*+<arg_value>)"
)
_PARAMETER_OPEN = re.compile(_PARAMETER)
_PARAMETER_CLOSE = re.compile(
    rf"</(?:{PREFIX}parameter|arg_value)>"
    rf"(?=\s*+(?:\Z|</?{PREFIX}(?:parameter|arg_key|function|invoke|tool)))"
)
_FUNCTION_CLOSE = re.compile(rf"\s*+</{PREFIX}(?:function|invoke|tool|tool_call)>")


def read_tagged(text: str, marker: re.Match[str], offered: Offered) -> Span:
    """Read what follows `<tool_call>`, `[TOOL_CALLS]`, `<|python_tag|>` or a similar marker."""
    at = skip_padding(text, marker.end())
    if OPENER.match(text, at):
        return Span(at)
    if gemma.HEAD.match(text, at):
        return gemma.read_call(text, marker.start(), at, offered, stripped=False)
    if opening := pythonic.OPENING.match(text, at):
        return pythonic.read_python_calls(text, opening)
    if head := _NAME_FIRST.match(text, at):
        if text.startswith(("{", "<arg_key>"), head.end()):
            return read_arguments(text, marker.start(), head.end(), head["name"], offered)
        return broken_span(text, marker.start(), at, head["name"])
    if text.startswith(("{", "["), at):
        end, closed = find_extent(text, at)
        try:
            if closed:
                return Span(end, to_attempts(load_literal(text[at:end]), text[at:end], offered))
        except ValueError:
            return broken_span(text, marker.start(), end)
    return broken_span(text, marker.start(), at)


def read_function(text: str, marker: re.Match[str], offered: Offered) -> Span:
    """Read Llama's `<function=name>{...}`, or the XML of Qwen-Coder and others."""
    head = _FUNCTION_NAME.match(text, marker.end())
    if head is None:
        return broken_span(text, marker.start(), marker.end())
    return read_arguments(text, marker.start(), head.end(), head["name"], offered)


def read_arguments(text: str, start: int, at: int, name: str, offered: Offered) -> Span:
    """Read the JSON or XML arguments at position `at`, for a call that began at `start`."""
    at = skip_padding(text, at)
    if not text.startswith("{", at):
        return _read_xml_arguments(text, start, at, name, offered)
    end, closed = find_extent(text, at)
    if not closed:
        return broken_span(text, start, end, name)
    call = to_call(name, text[at:end], text[start:end], offered)
    closing = _FUNCTION_CLOSE.match(text, end)
    return Span(closing.end() if closing else end, (call,))


def skip_padding(text: str, at: int) -> int:
    padding = PADDING.match(text, at)
    return padding.end() if padding else at


def _read_xml_arguments(text: str, start: int, at: int, name: str, offered: Offered) -> Span:
    schemas = parameters_of(offered[name]) if name in offered else {}
    arguments = {}
    while opening := _PARAMETER_OPEN.match(text, at):
        closing = _PARAMETER_CLOSE.search(text, opening.end())
        if closing is None:
            # The search read everything, and so must the span, or time would be quadratic.
            return broken_span(text, start, len(text), name)
        key = opening["key"] or opening["glm_key"]
        value = text[opening.end() : closing.start()].removeprefix("\n").removesuffix("\n")
        is_text = ' string="true"' in opening[0]  # DeepSeek marks which values are not JSON.
        arguments[key] = value if is_text else from_bare_text(value, schemas.get(key, {}))
        at = closing.end()
    if closing := _FUNCTION_CLOSE.match(text, at):
        return Span(closing.end(), (to_call(name, arguments, text[start:at], offered),))
    return broken_span(text, start, at, name)
