"""Reads the calls of Gemma 4 and FunctionGemma, such as `call:f{city:<|"|>Oslo<|"|>,days:2}`.

Keys are bare, and a string stands between two special tokens with nothing in it escaped. A server
that strips special tokens leaves `call:f{city:Oslo,days:2}`.
"""

import re
from typing import Any

from interp.tasks.readers.coerce import MAX_DEPTH
from interp.verdicts.parameters import parameters_of, properties_of
from interp.verdicts.parsing.json_calls import to_call
from interp.verdicts.parsing.literals import find_extent, from_bare_text, load_literal
from interp.verdicts.parsing.markers import broken_span
from interp.verdicts.parsing.span import Offered, Span

_NAME = r"[^\W\d][\w.:/\-]{0,127}+"

STRIPPED_CALL = rf"(?<![\w`])call:{_NAME}\{{"
STRIPPED_THOUGHT = r"\Athought\n"
HEAD = re.compile(rf"call:(?P<name>{_NAME})")

_QUOTE = re.compile(r'<\|"\|>|<escape>')
_JSON_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"(?=\s*+[,:\]}])')
_KEY = re.compile(r"[^\s:,{}\[\]<>][^:,{}<>\n]{0,127}+")
_NOT_A_TOKEN = r"<(?![|/]|escape>|\w{1,30}\|>|(?:start|end)_function)"
# A comma ends a bare value in an object only if a key follows it.
_BARE_MEMBER = re.compile(rf"(?:[^,{{}}<]|{_NOT_A_TOKEN}|,(?! ?[^\W\d][\w.\-]{{0,127}}+:\S))*+")
_BARE_ELEMENT = re.compile(rf"(?:[^,\[\]{{}}<]|{_NOT_A_TOKEN})++")
_SPACE = re.compile(r"\s*+")
_THOUGHT_END = re.compile(rf"(?P<close><channel\|>)|<\|tool_call>|{STRIPPED_CALL}")


def read_stripped_call(text: str, marker: re.Match[str], offered: Offered) -> Span:
    return read_call(text, marker.start(), marker.start(), offered, stripped=True)


def read_stripped_thought(text: str, marker: re.Match[str], offered: Offered) -> Span:
    """Read a thought channel that has lost its tokens. Only a call then shows where it ends."""
    end = _THOUGHT_END.search(text, marker.end())
    if end is None:
        return Span(marker.end())
    return Span(
        end.end() if end["close"] else end.start(), reasoning=text[marker.end() : end.start()]
    )


def read_call(text: str, start: int, at: int, offered: Offered, *, stripped: bool) -> Span:
    """Read the `call:` at position `at`, for a call that began at `start`."""
    head = HEAD.match(text, at)
    if head is None or not text.startswith("{", head.end()):
        return broken_span(text, start, at, head["name"] if head else None)
    name = head["name"]
    if text.startswith("{{", head.end()):  # The template writes arguments given as JSON text so.
        end, closed = find_extent(text, head.end())
        if not closed:
            return broken_span(text, start, end, name)
        return Span(end, (to_call(name, text[head.end() + 1 : end - 1], text[start:end], offered),))
    # Once its quotes are stripped, only the schema shows that 42 was a string.
    schemas = parameters_of(offered[name]) if stripped and name in offered else {}
    cursor = _Cursor(text, head.end())
    try:
        arguments = cursor.read_value({"properties": schemas}, _BARE_MEMBER, depth=0)
    except ValueError:
        return broken_span(text, start, cursor.at, name)
    return Span(cursor.at, (to_call(name, arguments, text[start : cursor.at], offered),))


class _Cursor:
    """A position in the text, which moves past each value that is read and never goes back."""

    def __init__(self, text: str, at: int) -> None:
        self._text = text
        self.at = at

    def read_value(self, schema: Any, bare: re.Pattern[str], depth: int) -> Any:
        """Read a value of any type. Raises ValueError if there is none."""
        if depth > MAX_DEPTH:
            raise ValueError("nested too deeply")
        schema = schema if isinstance(schema, dict) else {}
        if self._skip("{"):
            return self._read_object(properties_of(schema), depth + 1)
        if self._skip("["):
            elements: list[Any] = []
            while self._continues("]", first=not elements):
                elements.append(self.read_value(schema.get("items"), _BARE_ELEMENT, depth + 1))
            return elements
        if (string := self._read_string()) is not None:
            return string
        return from_bare_text(self._take(bare).strip(), schema)

    def _read_object(self, schemas: dict[str, Any], depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        while self._continues("}", first=not members):
            self._take(_SPACE)
            key = self._read_string()
            key = self._take(_KEY).strip() if key is None else key
            if not self._skip(":"):
                raise ValueError("a key without a value")
            members[key] = self.read_value(schemas.get(key), _BARE_MEMBER, depth)
        return members

    def _read_string(self) -> str | None:
        if quote := _QUOTE.match(self._text, self.at):
            end = self._text.find(quote[0], quote.end())
            if end < 0:
                self.at = quote.end()
                raise ValueError("a string that never closes")
            self.at = end + len(quote[0])
            return self._text[quote.end() : end]
        if _JSON_STRING.match(self._text, self.at):
            return str(load_literal(self._take(_JSON_STRING)))
        return None

    def _continues(self, closing: str, *, first: bool) -> bool:
        """Move past the closing bracket, or past the comma before the next member."""
        if self._skip(closing):
            return False
        if first or self._skip(","):
            return True
        raise ValueError("a bracket that never closes")

    def _skip(self, mark: str) -> bool:
        self._take(_SPACE)
        present = self._text.startswith(mark, self.at)
        self.at += present
        return present

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self._text, self.at)
        if match is None:
            raise ValueError("no value")
        self.at = match.end()
        return match[0]
