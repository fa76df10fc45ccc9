"""Applies the regular expressions of a JSON schema in bounded time.

Python's own engine can take years over a pattern such as `^(\\w+\\s?)*$`, which real schemas have.
"""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Annotated, Any

import pydantic
import regex
from jsonschema import ValidationError
from jsonschema.validators import extend

_TIMEOUT_SECONDS = 0.25


def matches(pattern: str, text: str) -> bool:
    """Whether the pattern occurs in the text. Raises TimeoutError if that cannot be decided."""
    if (linear := _linear_matcher(pattern)) is not None:
        try:
            linear(text)
        except pydantic.ValidationError as error:
            if error.errors()[0]["type"] == "string_pattern_mismatch":
                return False
        else:
            return True
    return regex.search(pattern, text, timeout=_TIMEOUT_SECONDS) is not None


@lru_cache(maxsize=1024)
def _linear_matcher(pattern: str) -> Callable[[str], Any] | None:
    """Pydantic's engine takes linear time, but has no lookarounds and no backreferences."""
    constrained = Annotated[str, pydantic.StringConstraints(pattern=pattern)]
    try:
        return pydantic.TypeAdapter(constrained).validate_python
    except Exception:  # Pydantic does not export the class of this error.
        return None


@cache
def with_bounded_patterns(kind: Any) -> Any:
    """Extend a class of validator so that every keyword that has patterns uses `matches`."""

    def additional(validator: Any, allowed: Any, value: Any, schema: Any) -> Iterator[Any]:
        if isinstance(value, dict):
            patterns = schema.get("patternProperties", ())
            rest = {k: v for k, v in value.items() if not any(matches(p, k) for p in patterns)}
            listed = {"properties": schema.get("properties", {})}
            yield from kind.VALIDATORS["additionalProperties"](validator, allowed, rest, listed)

    keywords = {"pattern": _pattern, "patternProperties": _pattern_properties}
    return extend(kind, {**keywords, "additionalProperties": additional})


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[Any]:
    for key, member in value.items() if isinstance(value, dict) else ():
        for pattern, member_schema in patterns.items():
            if matches(pattern, key):
                yield from validator.descend(member, member_schema, path=key)
