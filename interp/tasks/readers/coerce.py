"""Converts the values in a record to the types that are needed.

Each `as_` function that takes `what` uses it to name the value in its error message.
"""

import ast
import json
import re
import reprlib
import unicodedata
import warnings
from typing import Any

from interp.errors import InterpError

MAX_DEPTH = 100
"""How deeply JSON may be nested. Deeper values could overflow a recursive parser or validator."""

QUERY_KEYS = ("query", "prompt", "question")
CONVERSATION_KEYS = ("messages", "conversations", "conversation")
REPLY_KEYS = ("reply", "response", "completion")
PROMPT_KEYS = frozenset((*QUERY_KEYS, *CONVERSATION_KEYS))

_LONGEST_LITERAL = 1_000_000
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")


def as_key(name: str) -> str:
    """Normalise a name, so that differences in case, spacing and Unicode form disappear."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def plain_key(key: str) -> str:
    """Normalise a key, so that its camelCase and snake_case spellings are the same."""
    return key.replace("_", "").replace("-", "").lower()


def plain_keys(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that are not null, under their plain keys."""
    return {plain_key(key): value for key, value in fields.items() if value is not None}


def as_text(value: Any, what: str) -> str:
    """Convert a string or a number to text.

    Half of a surrogate pair, which a cut-off log can leave behind, becomes a replacement character.
    """
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise _mistyped(what, "text", value)
    # A data frame turns whole numbers into floats.
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )


def as_object(value: Any, what: str) -> dict[str, Any]:
    """Convert a dict, or JSON text such as a table's cell holds, to a dict."""
    parsed = from_literal(value)
    if not isinstance(parsed, dict):
        raise _mistyped(what, "a JSON object", value)
    return parsed


def as_list(value: Any, what: str) -> list[Any]:
    """Convert a list, or JSON text, to a list. A single object becomes a list of one."""
    parsed = [] if value is None else from_literal(value)
    if not isinstance(parsed, list | tuple | dict):
        raise _mistyped(what, "a JSON list", value)
    return [parsed] if isinstance(parsed, dict) else list(parsed)


def as_blocks(content: Any) -> list[Any]:
    """Convert the content of a message to a list, without parsing any text in it."""
    blocks = content if isinstance(content, list) else [content]
    return [block for block in blocks if block is not None]


def from_literal(value: Any) -> Any:
    """Parse a list or an object written as JSON, or as Python and pandas print it.

    Any other value is returned unchanged.
    """
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    parsed = from_json(value)
    if parsed is not value or len(value) > _LONGEST_LITERAL or "'" not in value:
        return parsed
    # NumPy prints a list without commas, and Python would join the strings in it.
    if re.search(r"''|'\s+'", _STRING.sub("'", value)):
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return from_json(json.dumps(ast.literal_eval(value.strip())))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value


def from_json(value: Any) -> Any:
    """Parse a string that holds JSON. Any other value is returned unchanged."""
    if not isinstance(value, str):
        return value
    try:
        parsed = json.loads(value)
        check_depth(parsed)
    except (ValueError, RecursionError, InterpError):
        return value
    return parsed


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [member for member in level if isinstance(member, dict | list)]
        if not containers:
            return False
        level = [v for c in containers for v in (c.values() if isinstance(c, dict) else c)]
    return True


def check_depth(value: Any) -> None:
    if is_too_deep(value):
        raise InterpError(f"nested more than {MAX_DEPTH} deep. Flatten it.")


def first_of(fields: dict[str, Any], keys: tuple[str, ...]) -> Any:
    """The value of the first of the keys that is present and not null, or else None."""
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def without(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}


def type_of(value: Any) -> str:
    """The "type" of an object, or "" if the value has no such text."""
    kind = value.get("type") if isinstance(value, dict) else None
    return kind if isinstance(kind, str) else ""


def _mistyped(what: str, kind: str, value: Any) -> InterpError:
    return InterpError(f"{what} must be {kind}, not {reprlib.repr(value)}.")
