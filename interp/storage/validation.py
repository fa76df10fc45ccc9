"""Checking data that was read from a file against the `TypedDict` that describes it."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

T = TypeVar("T")

_adapter = cache(TypeAdapter)


class SchemaError(ValueError):
    """Data that does not fit its schema. The message names a key that is missing or wrong."""


def validated(schema: type[T], data: Any) -> T:
    """Check `data` against `schema`, and return it unchanged.

    The result is `data` itself and not pydantic's copy, so that the order of keys, integers and
    unknown keys all survive.
    """
    try:
        _adapter(schema).validate_python(data, strict=True)  # type: ignore[arg-type]
    except ValidationError as error:
        raise SchemaError(_describe(error.errors(), data)) from error
    return data


def _describe(failures: list[ErrorDetails], data: Any) -> str:
    """Follow pydantic's locations down through the data, to one failure, and put it in words."""
    path: list[str] = []
    depth = 0
    while len(location := failures[0]["loc"]) > depth:
        step = location[depth]
        branches: dict[int | str, list[ErrorDetails]] = {}
        for failure in failures:
            if len(failure["loc"]) > depth:
                branches.setdefault(failure["loc"][depth], []).append(failure)
        depth += 1
        if failures[0]["type"] == "missing" and len(location) == depth:
            return f"the key {'.'.join([*path, str(step)])} is missing"
        if _has_key(data, step):
            path.append(str(step))
            failures, data = branches[step], data[step]
        else:
            # A step that is not in the data names a member of a union, and every member has failed.
            failures = min(branches.values(), key=partial(_mismatch, depth=depth))
    place = f"the key {'.'.join(path)}" if path else "its content"
    return f"{place} is wrong: {failures[0]['msg'].lower()}"


def _mismatch(failures: list[ErrorDetails], depth: int) -> tuple[bool, bool, int, bool]:
    """How badly one member of a union fits. The member that fits best is the one that was meant."""
    first = failures[0]
    wrong_container = len(first["loc"]) == depth
    wrong_tag = any(f["type"] == "literal_error" and len(f["loc"]) == depth + 1 for f in failures)
    lacks_key = first["type"] == "missing" and len(first["loc"]) == depth + 1
    return wrong_container, wrong_tag, len(failures), lacks_key


def _has_key(data: Any, step: int | str) -> bool:
    if isinstance(data, list):
        return step in range(len(data))
    return isinstance(data, dict) and step in data
