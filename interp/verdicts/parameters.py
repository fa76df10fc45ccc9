"""Checks a call's arguments against its tool's JSON schema, which may itself be faulty."""

import json
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry

from interp.tasks import Tool

_OPEN_ENDED = {"additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf"}


def parameters_of(tool: Tool) -> dict[str, dict[str, Any]]:
    return properties_of(tool.parameters)


def properties_of(schema: Any) -> dict[str, dict[str, Any]]:
    """The schema of each property. One that cannot be read is empty, and so allows anything."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if not isinstance(properties, dict):
        return {}
    return {key: value if isinstance(value, dict) else {} for key, value in properties.items()}


def required_of(tool: Tool) -> list[str]:
    required = tool.parameters.get("required")
    return [key for key in required if isinstance(key, str)] if isinstance(required, list) else []


def violates_schema(tool: Tool, arguments: dict[str, Any]) -> bool:
    """Whether an argument is missing, unknown or mistyped. Faulty parts of a schema are skipped."""
    schemas, required = parameters_of(tool), required_of(tool)
    if any(key not in arguments for key in required):
        return True
    listed = isinstance(tool.parameters.get("properties"), dict)
    closed = listed and not _OPEN_ENDED & tool.parameters.keys()
    if closed and any(key not in schemas and key not in required for key in arguments):
        return True
    # Passing null or the stated default for an optional parameter is as good as leaving it out.
    given = {
        key: value
        for key, value in arguments.items()
        if key in required or key not in schemas or not is_default(value, schemas[key])
    }
    try:
        validator = _validator(json.dumps(tool.parameters))
        return not validator.is_valid(given)
    except Exception:  # An unresolvable or circular $ref, for one, raises only when it is met.
        return False


def is_default(value: Any, schema: dict[str, Any]) -> bool:
    """Whether a value is null or the schema's default, and so the same as no argument."""
    default = schema.get("default")
    same_kind = isinstance(value, bool) == isinstance(default, bool)
    return value is None or (same_kind and value == default)


@lru_cache(maxsize=1024)
def _validator(source: str) -> Any:
    schema = json.loads(source)
    kind = validator_for(schema, default=Draft202012Validator)
    if not _is_valid(kind, schema):
        # One faulty parameter should not excuse the others.
        sound = {key: s for key, s in properties_of(schema).items() if _is_valid(kind, s)}
        schema = {"properties": sound}
    return kind(schema, registry=Registry())  # The default registry would fetch a remote $ref.


def _is_valid(kind: Any, schema: dict[str, Any]) -> bool:
    try:
        kind.check_schema(schema)
    except SchemaError:
        return False
    return True
