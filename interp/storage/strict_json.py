"""JSON that every parser reads, and short identities made from it."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from interp.errors import InterpError

# Kept on one line. No string holds a raw line break, so this never matches inside one.
_LIST_OF_NUMBERS = re.compile(r"\[\n([-+.,\deEnul\s]+)\]")


def to_plain(value: Any) -> Any:
    """Turn tuples, paths and arrays into JSON's types, and NaN and infinity into None."""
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
    """Strict JSON in ASCII, so that no encoding or lone surrogate can break a write."""
    text = json.dumps(to_plain(value), indent=indent, allow_nan=False)
    return _LIST_OF_NUMBERS.sub(lambda found: f"[{' '.join(found[1].split())}]", text)


def fingerprint(value: Any) -> str:
    """A hash of plain data that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(to_plain(value), sort_keys=True).encode()).hexdigest()


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InterpError(f"{path} is not a JSON object ({error}). Restore the file.") from error
