"""Reads calls in Python's syntax, such as `[f(a=1), g()]`, with or without the square brackets."""

import re

from interp.verdicts.parsing.literals import find_extent, load_keywords
from interp.verdicts.parsing.markers import broken_span
from interp.verdicts.parsing.span import NAME, Attempt, BrokenCall, Span

# Gemini and Gemma 3 write print(default_api.f(a=1)).
_HEAD = rf"(?P<print>print\(\s*+)?(?P<api>default_api\.)?(?P<name>{NAME})(?=\()"

OPENING = re.compile(rf"(?P<list>\[\s*+)?{_HEAD}")

_NEXT = re.compile(rf"[\s,;]++{_HEAD}")
_PRINT_END = re.compile(r"\s*+\)")
_LIST_END = re.compile(r"[\s,]*+\]")


def read_python_calls(text: str, opening: re.Match[str]) -> Span:
    """Read the consecutive calls that begin at a match of `OPENING`."""
    attempts: list[Attempt] = []
    head: re.Match[str] | None = opening
    end = opening.end()
    while head:
        name = head["name"].removesuffix(".call")  # as Llama calls its built-in tools
        end, closed = find_extent(text, head.end())
        if not closed:
            return broken_span(text, opening.start(), end, name)
        call = load_keywords(name, text[head.end() : end])
        attempts.append(call or BrokenCall(text[head.start("name") : end], name))
        if head["print"] and (closing := _PRINT_END.match(text, end)):
            end = closing.end()
        head = _NEXT.match(text, end)
    if not opening["list"]:
        return Span(end, tuple(attempts))
    if bracket := _LIST_END.match(text, end):
        return Span(bracket.end(), tuple(attempts))
    return broken_span(text, opening.start(), end, opening["name"])
