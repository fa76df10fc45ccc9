"""Reads JSON and Python literals inside running text. Nothing is ever executed."""

import ast
import json
import re
import warnings
from typing import Any, NamedTuple

from interp.tasks import Call
from interp.tasks.readers.coerce import is_too_deep

# A backslash or a tag outside a string ends the scan. So a scan passes a later opening tag only
# inside a string, and few scans can cover the same text: that keeps the parser linear.
_TOKEN = re.compile(
    r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
    r"""|(?P<stop>["'\\<`]|\[/?(?:TOOL_|THINK))|(?P<open>[\[{(])|(?P<close>[\]})])"""
)
_PYTHON_SPELLING = re.compile(r"[\[{:,]\s*+(?:'|True|False|None)")
_JSON_CONSTANTS = {"true": True, "false": False, "null": None}
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


class Extent(NamedTuple):
    """Where a bracketed value ends, and whether its bracket was closed there."""

    end: int
    closed: bool


def find_extent(text: str, start: int) -> Extent:
    """Find where the bracket at `start` closes, or where it becomes clear that it never does."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token.lastgroup == "stop":
            return Extent(token.start(), closed=False)
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if depth == 0:
            return Extent(token.end(), closed=True)
    return Extent(len(text), closed=False)


def load_literal(source: str) -> Any:
    """Parse JSON, or the same value in Python's syntax. Anything else raises ValueError."""
    try:
        try:
            return _checked(json.loads(source))
        except json.JSONDecodeError:
            # Python forgives a trailing comma, which in JSON is a fault that we must count.
            if not (_PYTHON_SPELLING.search(source) or source in ("True", "False", "None")):
                raise
            return _checked(_value(_expression(source)))
    except _UNREADABLE as error:
        raise ValueError("not a literal") from error


def load_keywords(name: str, parenthesised: str) -> Call | None:
    """Parse the call `name(a=1, b="x")`. The result is None unless all are keyword literals."""
    try:
        node = _expression(f"f{parenthesised}")
        if not isinstance(node, ast.Call) or node.args:
            return None
        arguments = {word.arg: _value(word.value) for word in node.keywords if word.arg}
        return Call(name, _checked(arguments)) if len(arguments) == len(node.keywords) else None
    except _UNREADABLE:
        return None


def from_bare_text(value: str, schema: dict[str, Any]) -> Any:
    """Convert an argument without quotes, as in XML. The schema decides if 42 is a number."""
    options = schema.get("anyOf")
    declared = [schema, *options] if isinstance(options, list) else [schema]
    for kind in (option.get("type") for option in declared if isinstance(option, dict)):
        if kind == "string" or (isinstance(kind, list) and "string" in kind):
            return value
    try:
        return load_literal(value.strip())
    except ValueError:
        return value


def _checked(value: Any) -> Any:
    if is_too_deep(value):
        raise ValueError("nested too deeply")
    # Refuses what JSON cannot hold (NaN, bytes, sets), and makes every key a string.
    return json.loads(json.dumps(value, allow_nan=False))


def _expression(source: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):  # about escapes such as "\d"
        return ast.parse(source.strip(), mode="eval").body


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=name) if name in _JSON_CONSTANTS:
            return _JSON_CONSTANTS[name]
        case ast.List(elts=members) | ast.Tuple(elts=members):
            return [_value(member) for member in members]
        case ast.Dict(keys=keys, values=values) if all(keys):
            return {_value(k): _value(v) for k, v in zip(keys, values, strict=True) if k}
        case ast.Call(func=ast.Attribute(value=ast.Name(id="default_api")), args=[]):
            # Gemini writes an object among the arguments as an instance of a class.
            return {word.arg: _value(word.value) for word in node.keywords}
    return ast.literal_eval(node)
