"""Reading and writing JSON that every parser accepts, and hashing JSON-like data."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from interp.errors import InterpError

# A list of numbers is written on one line. This cannot match inside a string, because a JSON string
# holds no raw line break.
_LIST_OF_NUMBERS = re.compile(r"\[\n([-+.,\deEnul\s]+)\]")


def to_plain(value: Any) -> Any:
    """Convert a value to the types that JSON has.

    Args:
        value: Nested mappings, sequences, paths, numbers, arrays or tensors.

    Returns:
        A copy in which tuples and arrays are lists, paths and keys are strings, and NaN and
        infinity are None.

    Example:
        ```python
        assert to_plain({1: (0.5, float("nan"))}) == {"1": [0.5, None]}
        ```
    """
    if isinstance(value, Mapping):
        return {str(key): to_plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(inner) for inner in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Path):
        return str(value)
    return to_plain(value.tolist()) if hasattr(value, "tolist") else value


def to_json_text(value: Any, *, indent: int | None = None) -> str:
    """Write a value as strict JSON.

    The text is ASCII, so that neither a file's encoding nor a lone surrogate can break a write.

    Args:
        value: Anything that `to_plain` converts.
        indent: The spaces for each level of nesting, or None to write one line.

    Returns:
        The JSON text, with NaN and infinity written as null.

    Example:
        ```python
        assert to_json_text({"rate": float("nan")}) == '{"rate": null}'
        ```
    """
    text = json.dumps(to_plain(value), indent=indent, allow_nan=False)
    return _LIST_OF_NUMBERS.sub(lambda match: f"[{' '.join(match[1].split())}]", text)


def fingerprint(value: Any) -> str:
    """Hash JSON-like data, whatever the order of its keys.

    Args:
        value: Anything that `to_plain` converts.

    Returns:
        A SHA-256 hash in hexadecimal.

    Example:
        ```python
        assert fingerprint({"a": 1, "b": 2}) == fingerprint({"b": 2, "a": 1})
        ```
    """
    return hashlib.sha256(json.dumps(to_plain(value), sort_keys=True).encode()).hexdigest()


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object.

    Args:
        path: The file to read.

    Returns:
        The object as a dict.

    Raises:
        InterpError: If the content is not a JSON object.
        OSError: If the file cannot be opened.

    Example:
        ```python
        results = read_json(Path("runs/first/results.json"))
        ```
    """
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InterpError(f"{path} is not a JSON object ({error}). Restore the file.") from error
