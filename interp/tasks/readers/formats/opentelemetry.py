"""OpenTelemetry spans, as the SDK's console exporter or an OTLP JSON file holds them."""

from collections.abc import Iterator
from typing import Any

from interp.tasks.readers.coerce import as_list, as_object, first_of, from_json, plain_keys, type_of
from interp.tasks.readers.formats.format import Fields, Format, Step
from interp.tasks.readers.formats.span_attributes import described
from interp.tasks.readers.message_parts import Part, Text, ToolCall, ToolResult, media, to_call
from interp.tasks.readers.stray_calls import may_hold_call, not_understood

_NESTING = ("resourcespans", "scopespans", "spans", "resourcelogs", "scopelogs", "logrecords")
_ERROR_CODES = ("ERROR", "STATUS_CODE_ERROR", "2")
_SCALARS = ("stringvalue", "boolvalue", "doublevalue", "bytesvalue")


def _trace(fields: Fields) -> list[Step] | None:
    if (
        plain_keys(fields)
        .keys()
        .isdisjoint(("attributes", "spanid", "resourcespans", "resourcelogs"))
    ):
        return None
    return [step for span in _spans(fields) if (step := _step(span))]


def _spans(raw: Fields) -> Iterator[Fields]:
    node = plain_keys(raw)
    key = next((key for key in _NESTING if key in node), None)
    if key is None:
        yield node
    else:
        for member in as_list(node[key], f'"{key}"'):
            yield from _spans(as_object(member, "a span"))


def _step(span: Fields) -> Step | None:
    attributes = _attributes(span.get("attributes"))
    events = [as_object(event, "an event") for event in as_list(span.get("events"), '"events"')]
    for event in events:
        if event.get("name") == "gen_ai.client.inference.operation.details":
            attributes = _attributes(event.get("attributes")) | attributes
    ids = plain_keys(as_object(span.get("context") or {}, '"context"')) | span
    status = span.get("status")
    code = first_of(status, ("status_code", "code")) if isinstance(status, dict) else status
    start = first_of(span, ("starttimeunixnano", "starttime", "timeunixnano"))
    step = Step("model", first_of(ids, ("spanid", "id")), ids.get("traceid"), start)
    known = described(step, attributes, failed=str(code).upper() in _ERROR_CODES)
    # The outer span of a Vercel call repeats the calls of the spans inside it.
    is_wrapper = "ai.operationId" in attributes or "openinference.span.kind" in attributes
    if known is None and not is_wrapper:
        rest = {key: value for key, value in span.items() if key != "attributes"}
        for key, value in (rest | attributes).items():
            if may_hold_call({key: value}) and not key.startswith("traceloop.entity."):
                raise not_understood(f"the key {key!r:.60} of a span")
    return known


def _attributes(raw: Any) -> Fields:
    if not isinstance(raw, list):
        return as_object(raw or {}, '"attributes"')
    pairs = (as_object(pair, "an attribute") for pair in raw)
    return {str(pair.get("key")): _value(pair.get("value", pair)) for pair in pairs}


def _value(raw: Any) -> Any:
    """Unwrap a value that OTLP writes with its type, such as {"stringValue": "a"}."""
    typed = plain_keys(raw) if isinstance(raw, dict) else {}
    if "arrayvalue" in typed:
        members = as_object(typed["arrayvalue"], '"arrayValue"').get("values")
        return [_value(member) for member in as_list(members, '"arrayValue"')]
    if "kvlistvalue" in typed:
        return _attributes(as_object(typed["kvlistvalue"], '"kvlistValue"').get("values"))
    if "intvalue" in typed:
        return from_json(typed["intvalue"])
    return next((typed[key] for key in _SCALARS if key in typed), raw or None)


def _block(block: Fields) -> list[Part] | None:
    kind = type_of(block)
    if kind == "tool_call":
        return [to_call(block)]
    if kind == "server_tool_call":
        return [ToolCall(block.get("name"), block.get(kind), block.get("id"), by_provider=True)]
    if kind in ("tool_call_response", "server_tool_call_response"):
        content = first_of(block, ("response", "result", kind))
        failed = isinstance(content, dict) and bool(first_of(content, ("error", "exception")))
        by_provider = kind.startswith("server")
        return [ToolResult(content, block.get("id"), block.get("name"), failed, by_provider)]
    if kind == "text" and "text" not in block and isinstance(block.get("content"), str):
        return [Text(block["content"])]
    if kind in ("blob", "uri", "binary"):
        return [media(first_of(block, ("modality", "mime_type", "media_type")))]
    return None


FORMAT = Format(trace=_trace, block=_block)
