"""Reads calls that no tag announces, and tells them from JSON or code that is the answer."""

import re

from interp.tasks import Call
from interp.verdicts.parsing import pythonic
from interp.verdicts.parsing.definitions import read_definition
from interp.verdicts.parsing.literals import find_extent, load_literal
from interp.verdicts.parsing.markers import BOUNDARY, SPECIAL_TOKEN, broken_span
from interp.verdicts.parsing.shapes import ARGUMENT_KEYS, NAME_KEYS, looks_like_call, to_attempts
from interp.verdicts.parsing.span import NAME, BrokenCall, Offered, Span, quoted_name

JSON_OPEN = r"""(?:\[\s*+)?\{\s*+(?=["']|name\s*+:)"""
PYTHON_OPEN = rf"\[\s*+{NAME}\(|^[ \t]*+`?{NAME}\("
CODE_OPEN = r"```(?!json|xml|text|plaintext)[a-z][\w+#]{0,15}[ \t]*+\r?\n"
NAMED_TAG = rf"<{NAME}(?=[\s>/(])"

_ARGUMENT_KEY = re.compile(rf"""\b({"|".join(ARGUMENT_KEYS)})["']?\s*+:\s*+(\{{)?""")
_CUT_NAME = re.compile(rf"""\b(?:{"|".join(NAME_KEYS)})["']\s*+:\s*+["']({NAME})\Z""")
_CUT_KEY = re.compile(r"""[\s\[{]*+"name"\s*+:\s*+"[^\W_]++_\w++"[\s,]*+(?:"(\w*+)"?:?\s*+)?\Z""")
_KEYWORD_FIRST = re.compile(r"\(\s*+(?:\w++\s*+=(?!=)|\)|\w*+\Z)")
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
    whole_reply = marker.start() == 0 and "_" in name and "." not in name
    plausible = (by_keyword and listed) or (whole_reply and (by_keyword or name.lower() in offered))
    if not (name in offered or plausible):
        return None
    span = pythonic.read_python_calls(text, opening)
    if name in offered:
        is_call = listed or _LINE_END.match(text, span.end) is not None
    elif listed:
        is_call = " for " not in text[opening.end() : span.end] or _is_whole(span)
        is_call &= first_in_line or "_" in name
    else:
        is_call = _REPLY_END.match(text, span.end) is not None
    return span if is_call else Span(span.end, text=text[marker.start() : span.end])


def read_code(text: str, marker: re.Match[str], offered: Offered) -> Span:
    """Read a fenced code block. It is text, unless it holds only calls to offered tools."""
    closing = _FENCE_OR_TAG.search(text, marker.end())
    if closing is None:
        end = len(text)
    else:
        end = closing.end() if closing[0] == "```" else closing.start()
    code = text[marker.end() : end]
    opening = pythonic.OPENING.match(code, _skip_indent(code, 0))
    if opening and opening["name"] in offered:
        span = pythonic.read_python_calls(code, opening)
        if _FENCE_END.match(code, span.end):
            return Span(end, span.attempts)
    return Span(end, text=text[marker.start() : end])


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
