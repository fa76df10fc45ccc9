"""Converts the values in a record to the types that are needed.

Each `as_` function that takes `what` uses it to name the value in its error message.
"""

import json
import reprlib
import unicodedata
from typing import Any

from interp.errors import InterpError

MAX_DEPTH = 100
"""How deeply JSON may be nested. Deeper values could overflow a recursive parser or validator."""

QUERY_KEYS = ("query", "prompt", "question")
CONVERSATION_KEYS = ("messages", "conversations", "conversation")
REPLY_KEYS = ("reply", "response", "completion")
PROMPT_KEYS = frozenset((*QUERY_KEYS, *CONVERSATION_KEYS))


def as_key(name: str) -> str:
    """Normalise a name, so that differences in case, spacing and Unicode form disappear."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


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
    parsed = from_json(value)
    if not isinstance(parsed, dict):
        raise _mistyped(what, "a JSON object", value)
    return parsed


def as_list(value: Any, what: str) -> list[Any]:
    """Convert a list, or JSON text, to a list. A single object becomes a list of one."""
    parsed = [] if value is None else from_json(value)
    if not isinstance(parsed, list | tuple | dict):
        raise _mistyped(what, "a JSON list", value)
    return [parsed] if isinstance(parsed, dict) else list(parsed)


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


def _mistyped(what: str, kind: str, value: Any) -> InterpError:
    return InterpError(f"{what} must be {kind}, not {reprlib.repr(value)}.")
