"""Amazon Bedrock's Converse API, and the model invocation logs that wrap it."""

from typing import Any

from interp.errors import InterpError
from interp.tasks.readers.coerce import (
    as_blocks,
    as_object,
    first_of,
    plain_keys,
    type_of,
    without,
)
from interp.tasks.readers.formats.format import BY_PROVIDER, Fields, Format
from interp.tasks.readers.message_parts import (
    Part,
    Text,
    Thought,
    ToolCall,
    ToolResult,
    media,
    to_call,
)

_MEDIA = ("image", "document", "video", "audio")
_BOOKKEEPING = {"cachePoint", "toolAddition", "toolRemoval"}


def _record(fields: Fields) -> Fields | None:
    is_invocation = fields.get("schematype") == "ModelInvocationLog"
    if is_invocation:
        fields = _invocation(fields)
    config = first_of(fields, ("toolConfig", "toolconfig"))
    if "messages" not in fields or not isinstance(config, dict):
        return fields if is_invocation else None
    choice = as_object(config.get("toolChoice") or {}, '"toolChoice"')
    return without(fields, "toolConfig", "toolconfig") | {
        "tools": config.get("tools"),
        "tool_choice": "required" if "any" in choice else choice.get("tool"),
    }


def _invocation(fields: Fields) -> Fields:
    request = as_object(fields.get("input", {}), '"input"').get("inputBodyJson")
    if request is None:
        raise InterpError(
            'the invocation has no "inputBodyJson". Bedrock keeps a large body in a file of its '
            "own. Put the body there, or remove the record."
        )
    response = as_object(fields.get("output", {}), '"output"').get("outputBodyJson")
    return as_object(request, '"inputBodyJson"') | {
        "id": fields.get("requestid"),
        "model": fields.get("modelid"),
        "response": response or {},
    }


def _response(body: Fields) -> list[Fields] | None:
    output = body.get("output")
    if not isinstance(output, dict) or not isinstance(message := output.get("message"), dict):
        return None
    stop = body.get("stopReason")
    broken = [ToolCall("", stop)] if stop == "malformed_tool_use" else []
    return [
        message | {"content": [*as_blocks(message.get("content")), *broken], "stop_reason": stop}
    ]


def _block(block: Fields) -> list[Part] | None:
    filled = {key: value for key, value in block.items() if value is not None and key != "text"}
    if type_of(block) or len(filled) != 1:
        return None
    ((key, body),) = filled.items()
    parts = _parts(key, body) if isinstance(body, dict) else None
    return [Text(block["text"]), *parts] if parts is not None and block.get("text") else parts


def _parts(key: str, body: Fields) -> list[Part] | None:
    if key == "toolUse":
        call = to_call(body)
        return [ToolCall(call.name, call.arguments, call.id, type_of(body) == "server_tool_use")]
    if key == "toolResult":
        content = [
            part for block in as_blocks(body.get("content")) for part in _result_parts(block)
        ]
        failed = body.get("status") == "error"
        return [ToolResult(content or None, body.get("toolUseId"), failed=failed)]
    if key == "reasoningContent":
        return [Thought(body.get("reasoningText"))]
    if key == "guardContent":
        text = body.get("text")
        return [Text(text.get("text", "")) if isinstance(text, dict) else media("image")]
    if key == "citationsContent":
        return [part for block in as_blocks(body.get("content")) for part in _result_parts(block)]
    if key == "searchResult":
        return [Text.of_json(body)]
    if key in _MEDIA:
        source = body.get("source")
        text = source.get("text") if isinstance(source, dict) else None
        return [Text(text) if text else media(key)]
    return [] if key in _BOOKKEEPING else None


def _result_parts(block: Any) -> list[Part]:
    if not isinstance(block, dict):
        return [Text.of_json(block)]
    if "json" in block:
        return [Text.of_json(block["json"])]
    return _block(block) or [Text(block["text"]) if "text" in block else Text.of_json(block)]


def _tool(entry: Fields) -> list[Fields] | None:
    kinds = plain_keys(entry)
    if "toolspec" in kinds:
        spec = as_object(kinds["toolspec"], '"toolSpec"')
        schema = as_object(spec.get("inputSchema") or {}, '"inputSchema"')
        return [spec | {"inputSchema": schema.get("json", schema)}]
    if "systemtool" in kinds:
        return [as_object(kinds["systemtool"], '"systemTool"') | {BY_PROVIDER: True}]
    return [] if kinds.keys() == {"cachepoint"} else None


FORMAT = Format(record=_record, response=_response, block=_block, tool=_tool)
