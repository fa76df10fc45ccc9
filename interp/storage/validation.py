"""Checking data that was read from a file against the `TypedDict` that describes it."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")

_adapter = cache(TypeAdapter)


class SchemaError(ValueError):
    """The message names the first key that is missing or holds the wrong kind of value."""


def validated(schema: type[T], data: Any) -> T:
    """`data` itself and not pydantic's copy, so key order, integers and unknown keys survive."""
    try:
        _adapter(schema).validate_python(data, strict=True)  # type: ignore[arg-type]
    except ValidationError as error:
        raise SchemaError(_describe(error, data)) from error
    return data


def _describe(error: ValidationError, data: Any) -> str:
    # A union fails once for each member. The member that got furthest is the one that was meant.
    failures = [(_key_path(failure["loc"], data), failure) for failure in error.errors()]
    path, failure = max(failures, key=lambda pair: len(pair[0]))
    if failure["type"] == "missing":
        return f"the key {'.'.join([*path, str(failure['loc'][-1])])} is missing"
    place = f"the key {'.'.join(path)}" if path else "its content"
    return f"{place} is wrong: {failure['msg'].lower()}"


def _key_path(location: tuple[int | str, ...], data: Any) -> list[str]:
    """The steps of pydantic's location that exist in the data. The others name union members."""
    path = []
    for step in location:
        if step in (range(len(data)) if isinstance(data, list) else _keys(data)):
            path.append(str(step))
            data = data[step]
    return path


def _keys(data: Any) -> Any:
    return data.keys() if isinstance(data, dict) else ()
