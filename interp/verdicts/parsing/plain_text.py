"""Reads calls that are laid out as plain text: a name above its arguments, or a list of calls."""

import re

from interp.verdicts.parsing import pythonic
from interp.verdicts.parsing.definitions import opens_reply
from interp.verdicts.parsing.json_calls import looks_like_call, to_call
from interp.verdicts.parsing.literals import find_extent, load_literal
from interp.verdicts.parsing.span import NAME, Attempt, BrokenCall, Offered, Span
from interp.verdicts.parsing.tagged import read_arguments

NAME_LINE = rf"""(?:^|(?<=[.!?>\u3002])){NAME}\r?\n(?=\{{\s*+["}}])"""
CALL_LIST = r"^[#* ]{0,6}(?i:(?:tool|function)[ _]calls?)\*{0,2}:\*{0,2}"
QUOTED_CALLS = rf"""\[\s*+["']{NAME}\("""

_ENTRY = re.compile(
    rf"\s*+(?:[-*\u2022]|\d\d?[.)])[ ]++[`*]{{0,2}}(?P<name>{NAME})[`*]{{0,2}}"
    r"(?:(?=\()|:?\s*+(?=\{))"
)


def read_name_line(text: str, marker: re.Match[str], offered: Offered) -> Span | None:
    """Read GLM-4's call: the tool's name on one line, and its JSON arguments on the next."""
    written = marker[0].strip()
    # Where the token before the name is stripped, the name runs on from the last sentence.
    endings = [written, *(written[dot.end() :] for dot in re.finditer(r"\.", written))]
    name = next((ending for ending in endings if ending in offered), None)
    is_file = "." in written
    if name is None and (is_file or "_" not in written or not opens_reply(text, marker.start())):
        return None
    end, _ = find_extent(text, marker.end())
    try:
        if looks_like_call(load_literal(text[marker.end() : end]), {}):
            return None
    except ValueError:
        pass
    span = read_arguments(text, marker.start(), marker.end(), name or written, offered)
    return Span(span.end, span.attempts, text=written.removesuffix(name or written))


def read_call_list(text: str, marker: re.Match[str], offered: Offered) -> Span | None:
    """Read the entries under "Tool calls:", such as `- f: {"a": 1}` and `2. g(b=2)`."""
    attempts: list[Attempt] = []
    at = marker.end()
    while entry := _ENTRY.match(text, at):
        name = entry["name"]
        if opening := pythonic.OPENING.match(text, entry.start("name")):
            span = pythonic.read_python_calls(text, opening)
            attempts += span.attempts
            at = span.end
            continue
        at, closed = find_extent(text, entry.end())
        raw = text[entry.start("name") : at]
        if closed:
            attempts.append(to_call(name, text[entry.end() : at], raw, offered))
        else:
            attempts.append(BrokenCall(raw, name, open_ended=at == len(text)))
    return Span(at, tuple(attempts)) if attempts else None


def read_quoted_calls(text: str, marker: re.Match[str], offered: Offered) -> Span:
    """Read a list of Python calls in quotes. No server runs these, so all are broken."""
    start = marker.start()
    end, closed = find_extent(text, start)
    try:
        members = load_literal(text[start:end]) if closed else None
    except ValueError:
        members = None
    if not isinstance(members, list):
        end = max(end, marker.end())
        members = [text[start:end].lstrip("[\"' \n")]
    heads = [pythonic.OPENING.match(str(member)) for member in members]
    first_words = opens_reply(text, start)
    attempts = tuple(
        BrokenCall(head.string, head["name"], open_ended=not closed and end == len(text))
        for head in heads
        if head and (head["name"] in offered or (first_words and _is_keyword_call(head)))
    )
    return Span(end, attempts) if attempts else Span(end, text=text[start:end])


def _is_keyword_call(head: re.Match[str]) -> bool:
    return re.search(r"[_.]", head["name"]) is not None and "=" in head.string
