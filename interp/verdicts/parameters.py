"""Checks a call's arguments against its tool's JSON schema, which may itself be faulty."""

import json
from functools import lru_cache, partial
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.validators import validator_for
from referencing import Registry

from interp.tasks import Tool
from interp.verdicts.patterns import with_bounded_patterns
from interp.verdicts.quoting import path_of, quote, shorten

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


def schema_violation(tool: Tool, arguments: dict[str, Any]) -> str | None:
    """Say which argument is missing, unknown or mistyped, or return None if all fit the schema.

    The words follow "The call to TOOL". Faulty parts of a schema are skipped.

    Raises:
        TimeoutError: If one of the schema's patterns takes too long to apply.
    """
    schemas, required = parameters_of(tool), required_of(tool)
    if missing := [key for key in required if key not in arguments]:
        return f"lacks the required parameter {path_of(missing[:1])}"
    listed = isinstance(tool.parameters.get("properties"), dict)
    closed = listed and not _OPEN_ENDED & tool.parameters.keys()
    unknown = [key for key in arguments if key not in schemas and key not in required]
    if closed and unknown:
        return f"passes {path_of(unknown[:1])}, which is not one of its parameters"
    # Passing null or the stated default for an optional parameter is as good as leaving it out.
    given = {
        key: value
        for key, value in arguments.items()
        if key in required or key not in schemas or not is_default(value, schemas[key])
    }
    try:
        error = next(_validator(json.dumps(tool.parameters)).iter_errors(given), None)
    except TimeoutError:
        raise
    except Exception:  # An unresolvable or circular $ref, for one, raises only when it is met.
        return None
    return None if error is None else _describe(error)


def _describe(error: ValidationError) -> str:
    place = path_of(error.absolute_path) or "its arguments"
    if error.validator in ("required", "additionalProperties"):
        return f"breaks the schema in {place}: {shorten(error.message)}"
    rule = f"{error.validator} {quote(error.validator_value)}" if error.validator else "no value"
    return f"passes {quote(error.instance)} for {place}, but the schema asks for {rule}"


def is_default(value: Any, schema: dict[str, Any]) -> bool:
    """Whether a value is null or the schema's default, and so the same as no argument."""
    default = schema.get("default")
    same_kind = isinstance(value, bool) == isinstance(default, bool)
    return value is None or (same_kind and value == default)


@lru_cache(maxsize=1024)
def _validator(source: str) -> Any:
    kind = validator_for(json.loads(source), default=Draft202012Validator)
    # Under these keywords the validator would go back to Python's engine for patterns.
    unbounded: dict[str, type] = {"$schema": str}
    if '"patternProperties"' in source:
        unbounded["unevaluatedProperties"] = object
    schema = json.loads(source, object_hook=partial(_without, unbounded))
    if not _is_valid(kind, schema):
        # One faulty parameter should not excuse the others.
        sound = {key: s for key, s in properties_of(schema).items() if _is_valid(kind, s)}
        schema = {"properties": sound}
    # The default registry would fetch a remote $ref.
    return with_bounded_patterns(kind)(schema, registry=Registry())


def _without(keywords: dict[str, type], schema: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in schema.items() if not isinstance(v, keywords.get(k, ()))}


def _is_valid(kind: Any, schema: dict[str, Any]) -> bool:
    try:
        kind.check_schema(schema)
    except SchemaError:
        return False
    return True
