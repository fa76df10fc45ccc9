"""Reads calls that no tag announces, and tells them from JSON or code that is the answer."""

import re

from interp.tasks import Call
from interp.verdicts.parsing import pythonic
from interp.verdicts.parsing.definitions import opens_reply, read_definition
from interp.verdicts.parsing.json_calls import (
    ARGUMENT_KEYS,
    NAME_KEYS,
    looks_like_call,
    to_attempts,
)
from interp.verdicts.parsing.literals import find_extent, load_literal
from interp.verdicts.parsing.markers import BOUNDARY, SPECIAL_TOKEN, broken_span
from interp.verdicts.parsing.span import NAME, Attempt, BrokenCall, Offered, Span, quoted_name

JSON_OPEN = r"""(?:\[\s*+)?\{\s*+(?=["']|name\s*+:)"""
PYTHON_OPEN = rf"\[\s*+{NAME}\(|^[ \t]*+`?{NAME}\("
CODE_OPEN = r"```(?!json|xml|text|plaintext)[a-z][\w+#]{0,15}[ \t]*+\r?\n"
NAMED_TAG = rf"<{NAME}(?=[\s>/(])"

_ARGUMENT_KEY = re.compile(rf"""\b({"|".join(ARGUMENT_KEYS)})["']?\s*+:\s*+(\{{)?""")
_CUT_NAME = re.compile(rf"""\b(?:{"|".join(NAME_KEYS)})["']\s*+:\s*+["']({NAME})\Z""")
_CUT_KEY = re.compile(r"""[\s\[{]*+"name"\s*+:\s*+"[^\W_]++_\w++"[\s,]*+(?:"(\w*+)"?:?\s*+)?\Z""")
_KEYWORD_FIRST = re.compile(r"\(\s*+(?:\w++\s*+=(?!=)|\)|\w*+\Z)")
_KEYWORD = re.compile(r"\(\s*+\w++\s*+=(?!=)")
_LINE_END = re.compile(rf"[ \t;`]*+(?:\r?\n|\Z|{SPECIAL_TOKEN})")
_REPLY_END = re.compile(rf"(?:[\s;`]|{SPECIAL_TOKEN})*+\Z")
_FENCE_END = re.compile(r"[\s;]*+(?:```|\Z)")
_TAG_OR_NEWLINE = re.compile(rf"{BOUNDARY.pattern}|\n")
_FENCE_OR_TAG = re.compile(rf"{BOUNDARY.pattern}|```")
_TOOL_TAG = re.compile(rf"<(?:tool|function|call|action)\w{{0,16}}>\s*+(?P<name>{NAME})")
_INDENT = re.compile(r"[\s`]*+")


def read_json(text: str, marker: re.Match[str], offered: Offered) -> Span:
    start = marker.start()
    end, closed = find_extent(text, start)
    try:
        value = load_literal(text[start:end]) if closed else None
    except ValueError:
        value = None
    if not closed:
        boundary = _TAG_OR_NEWLINE.search(text, end)
        end = boundary.start() if boundary else len(text)
    raw = text[start:end]
    definition = read_definition(text, start, end, offered)
    if definition == "quoted":
        return Span(end, text=raw)
    if value is not None and looks_like_call(value, offered):
        return Span(end, to_attempts(value, raw, offered))
    if definition == "attempted" or (value is None and _looks_like_broken_call(raw, offered)):
        open_ended = not closed and end == len(text)
        return Span(end, (BrokenCall(raw.strip(), quoted_name(raw), open_ended),))
    return Span(end, text=raw)


def read_python(text: str, marker: re.Match[str], offered: Offered) -> Span | None:
    opening = pythonic.OPENING.match(text, _skip_indent(text, marker.start()))
    if opening is None:
        return None
    name, listed = opening["name"], bool(opening["list"])
    first_in_line = marker.start() == 0 or text[marker.start() - 1] == "\n" or marker[0][0] != "["
    by_keyword = _KEYWORD_FIRST.match(text, opening.end()) is not None
    known = name in offered or bool(opening["api"])
    whole_reply = opens_reply(text, marker.start()) and _is_named_like_a_tool(
        text, opening, offered
    )
    plausible = (by_keyword and listed) or (whole_reply and (by_keyword or name.lower() in offered))
    if not (known or plausible):
        return None
    span = pythonic.read_python_calls(text, opening)
    if known:
        is_call = listed or _LINE_END.match(text, span.end) is not None
    elif listed:
        is_call = " for " not in text[opening.end() : span.end] or _is_whole(span)
        is_call &= first_in_line or "_" in name
    else:
        is_call = _REPLY_END.match(text, span.end) is not None
    return span if is_call else Span(span.end, text=text[marker.start() : span.end])


def read_code(text: str, marker: re.Match[str], offered: Offered) -> Span:
    """Read a fenced code block. It is text, unless it holds nothing but calls to tools."""
    closing = _FENCE_OR_TAG.search(text, marker.end())
    if closing is None:
        end = len(text)
    else:
        end = closing.end() if closing[0] == "```" else closing.start()
    code = text[marker.end() : end]
    whole_reply = opens_reply(text, marker.start()) and _REPLY_END.match(text, end) is not None
    attempts = _python_in_fence(code, offered, whole_reply) or _json_in_fence(
        code, offered, whole_reply
    )
    return Span(end, attempts) if attempts else Span(end, text=text[marker.start() : end])


def _python_in_fence(code: str, offered: Offered, whole_reply: bool) -> tuple[Attempt, ...]:
    opening = pythonic.OPENING.match(code, _skip_indent(code, 0))
    if opening is None:
        return ()
    span = pythonic.read_python_calls(code, opening)
    if not _FENCE_END.match(code, span.end):
        return ()
    name = opening["name"]
    if name in offered or opening["api"]:
        return span.attempts
    if not (_KEYWORD.match(code, opening.end()) and _is_whole(span)):
        return ()
    # A program has no use for a list of calls, but `frame.sort_values(by="a")` may be the answer.
    if opening["list"]:
        return span.attempts if "_" in name or "." in name else ()
    return span.attempts if whole_reply and offered and "_" in name and "." not in name else ()


def _json_in_fence(code: str, offered: Offered, whole_reply: bool) -> tuple[Attempt, ...]:
    source = code.removesuffix("```").strip()
    if not source.startswith(("{", "[")):
        return ()
    try:
        value = load_literal(source)
    except ValueError:
        name = quoted_name(source)
        is_attempt = whole_reply and name in offered and '"arguments"' in source
        return (BrokenCall(source, name, not code.endswith("```")),) if is_attempt else ()
    attempts = to_attempts(value, source, offered) if looks_like_call(value, offered) else ()
    usable = all(isinstance(a, Call) and a.name in offered for a in attempts)
    return attempts if whole_reply or usable else ()


def _is_named_like_a_tool(text: str, opening: re.Match[str], offered: Offered) -> bool:
    """A dotted name is as likely to be a line of code, so it needs a keyword and offered tools."""
    if "." in opening["name"]:
        return bool(offered) and _KEYWORD.match(text, opening.end()) is not None
    return "_" in opening["name"]


def read_named_tag(text: str, marker: re.Match[str], offered: Offered) -> Span | None:
    """Read a tag that a model made up, such as `<get_weather city="Oslo">`, as a broken call."""
    name = marker[0][1:]
    if name in offered and "_" in name:  # A tool named `table` must not claim HTML.
        return broken_span(text, marker.start(), marker.end(), name)
    inner = _TOOL_TAG.match(text, marker.start())
    if inner and (inner["name"] in offered or "_" in inner["name"]):
        return broken_span(text, marker.start(), inner.end(), inner["name"])
    return None


def _skip_indent(text: str, at: int) -> int:
    indent = _INDENT.match(text, at)
    return indent.end() if indent else at


def _is_whole(span: Span) -> bool:
    return all(isinstance(attempt, Call) for attempt in span.attempts)


def _looks_like_broken_call(raw: str, offered: Offered) -> bool:
    if (name := quoted_name(raw)) is None:
        cut = _CUT_NAME.search(raw)
        return cut is not None and any(tool.startswith(cut[1]) for tool in offered)
    if name in offered:
        return True
    keys = list(_ARGUMENT_KEY.finditer(raw))
    if any(key[1] == "arguments" for key in keys):
        return True
    if not re.fullmatch(NAME, name):
        return False
    if any(key[2] for key in keys):
        return True
    cut = _CUT_KEY.match(raw)
    return cut is not None and any(key.startswith(cut[1] or "") for key in ARGUMENT_KEYS)
