"""The Vercel AI SDK: model messages, UI messages and the result of `generateText`.

Version 4 calls a call's input `args` and its output `result`.
"""

from typing import Any

from interp.tasks.readers.coerce import (
    REPLY_KEYS,
    as_blocks,
    as_list,
    as_object,
    first_of,
    type_of,
    without,
)
from interp.tasks.readers.formats.format import Fields, Format
from interp.tasks.readers.message_parts import (
    NextTurn,
    Part,
    Sources,
    ToolCall,
    ToolResult,
    calls_in,
    media,
)

_APPROVALS = ("tool-approval-request", "tool-approval-response")
_FAILURES = ("error-text", "error-json", "execution-denied")
_FINISHED = ("output-available", "output-error", "output-denied", "result")


def _record(fields: Fields) -> Fields | None:
    """Take the reply from "result" or "steps", which are the SDK's names for it."""
    result = fields.get("result") or {"steps": fields.get("steps")}
    if not fields.keys().isdisjoint(REPLY_KEYS) or not isinstance(result, dict):
        return None
    if _response(result) is None:
        return None
    return without(fields, "result", "steps") | {"response": result}


def _response(body: Fields) -> list[Fields] | None:
    steps = body.get("steps") or [body]
    if not isinstance(steps, list) or "role" in body:
        return None
    if not all(isinstance(step, dict) and "finishReason" in step for step in steps):
        return None
    return [_step(step) for step in steps]


def _step(step: Fields) -> Fields:
    content = step.get("content")
    if not content:
        calls = calls_in(step.get("toolCalls"), '"toolCalls"')
        results = as_list(step.get("toolResults"), '"toolResults"')
        content = [step.get("text"), *calls, *(_result(as_object(r, "a result")) for r in results)]
    # The other keys repeat the content.
    repeats = [key for key in step if key.endswith(("oolCalls", "oolResults"))]
    rest = without(step, *repeats, "request", "response", "reasoning")
    return rest | {"role": "assistant", "content": content, "finish_reason": step["finishReason"]}


def _message(message: Fields) -> Fields | None:
    if message.get("parts") and "content" in message and message.get("role"):
        # A UI message of version 4 repeats its parts under older keys.
        is_repeated = any(
            type_of(part) == "tool-invocation" for part in as_blocks(message["parts"])
        )
        if is_repeated:
            return without(message, "content", "toolInvocations")
    if not (message.get("toolInvocations") or message.get("toolCalls")):
        return None
    parts: list[Any] = [
        part
        for invocation in as_list(message.get("toolInvocations"), '"toolInvocations"')
        for part in _invocation(as_object(invocation, "a tool invocation"))
    ]
    text = as_blocks(first_of(message, ("content", "text")))
    calls = calls_in(message.get("toolCalls"), '"toolCalls"')
    rest = without(message, "toolInvocations", "toolCalls")
    return rest | {"content": [*parts, *text, *calls]}


def _block(block: Fields) -> list[Part] | None:
    kind = type_of(block)
    if kind == "tool-call":
        return [_call(block)]
    if kind in ("tool-result", "tool-error"):
        return [_result(block)]
    if kind == "tool-invocation":
        return _invocation(as_object(block.get("toolInvocation"), '"toolInvocation"'))
    if kind in _APPROVALS or kind.startswith("data-"):
        return []
    if kind == "dynamic-tool" or kind.startswith("tool-"):
        return _invocation({"toolName": kind.partition("tool-")[2]} | block)
    if kind in ("source", "source-url", "source-document"):
        return [Sources([without(block, "providerMetadata")])]
    if kind == "media":
        return [media(block.get("mediaType"))]
    return [NextTurn()] if kind == "step-start" else None


def _call(block: Fields) -> ToolCall:
    arguments = first_of(block, ("input", "args", "rawInput"))
    by_provider = block.get("providerExecuted") is True
    return ToolCall(block.get("toolName"), arguments, block.get("toolCallId"), by_provider)


def _invocation(block: Fields) -> list[Part]:
    """Read a part of a UI message, which holds a call and, once it has run, its result."""
    return [_call(block), _result(block)] if block.get("state") in _FINISHED else [_call(block)]


def _result(block: Fields) -> ToolResult:
    output = first_of(block, ("output", "result", "errorText", "error"))
    failed = (
        type_of(block) == "tool-error"
        or type_of(output) in _FAILURES
        or block.get("isError") is True
        or block.get("state") in ("output-error", "output-denied")
    )
    if type_of(output) in ("text", "json", "content", *_FAILURES):
        output = output.get("value", output)
    by_provider = block.get("providerExecuted") is True
    return ToolResult(output, block.get("toolCallId"), block.get("toolName"), failed, by_provider)


def _tool(entry: Fields) -> list[Fields] | None:
    """Read the SDK's set of tools, which is an object with a key for each tool's name."""
    keys = ("description", "inputSchema", "parameters")
    if not entry or not entry.keys().isdisjoint(("name", "type", "function", "parameters")):
        return None
    if not all(isinstance(tool, dict) and tool.keys() & keys for tool in entry.values()):
        return None
    definitions = []
    for name, tool in entry.items():
        schema = first_of(tool, keys[1:])
        schema = schema.get("jsonSchema", schema) if isinstance(schema, dict) else schema
        definitions.append({"name": name, "description": tool.get(keys[0]), "parameters": schema})
    return definitions


FORMAT = Format(record=_record, response=_response, message=_message, block=_block, tool=_tool)
