"""The conventions by which the attributes of a span describe a call to a model or a tool.

They are OpenTelemetry's for generative AI, the older numbered ones of OpenLLMetry, those of
OpenInference, and those of the Vercel AI SDK.
"""

from dataclasses import replace
from typing import Any

from interp.tasks.readers.coerce import MAX_DEPTH, first_of, from_json, type_of
from interp.tasks.readers.formats.format import Fields, Step
from interp.tasks.readers.message_parts import ToolResult

_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
_TOOL_NAMES = ("gen_ai.tool.name", "ai.toolCall.name", "tool.name")
_TOOL_IDS = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool.id")
_TOOL_RESULTS = ("gen_ai.tool.call.result", "ai.toolCall.result", "output.value")
_SESSIONS = ("gen_ai.conversation.id", "session.id")
_BLOCK_TYPES = ("text", "image", "image_url", "thinking", "tool_use", "tool_result")
# OpenInference repeats the name of each list before the keys of its members.
_WRAPPERS = ("message", "message_content", "tool_call", "tool")


def described(step: Step, attributes: Fields, *, failed: bool) -> Step | None:
    """Fill in a step from its span's attributes. It is None if they describe neither kind."""
    operation, kind = (
        attributes.get(k) for k in ("gen_ai.operation.name", "openinference.span.kind")
    )
    if operation == "execute_tool" or kind == "TOOL" or "ai.toolCall.name" in attributes:
        keys = (_TOOL_RESULTS, _TOOL_IDS, _TOOL_NAMES)
        content, call_id, name = (first_of(attributes, names) for names in keys)
        failed = failed or "error.type" in attributes
        return replace(step, kind="tool", result=ToolResult(content, call_id, name, failed))
    request = (
        first_of(attributes, ("gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt"))
        or _numbered(attributes, "gen_ai.prompt")
        or _numbered(attributes, "llm.input_messages")
    )
    choices = _numbered(attributes, "gen_ai.completion") or _numbered(
        attributes, "llm.output_messages"
    )
    response = (
        first_of(attributes, ("gen_ai.output.messages", "gen_ai.completion"))
        or choices
        or (_vercel_response(attributes) if request else None)
    )
    if not (request or response or operation in _MODEL_OPERATIONS or kind == "LLM"):
        return None
    return replace(
        step,
        kind="summary" if operation in ("invoke_agent", "invoke_workflow") else "model",
        request=request or attributes.get("input.value"),
        response=response or attributes.get("output.value"),
        system=attributes.get("gen_ai.system_instructions"),
        tools=first_of(attributes, ("gen_ai.tool.definitions", "ai.prompt.tools"))
        or _numbered(attributes, "llm.request.functions")
        or _numbered(attributes, "llm.tools"),
        session=step.session or first_of(attributes, _SESSIONS),
    )


def _vercel_response(attributes: Fields) -> Fields | None:
    reply = {
        "content": first_of(attributes, ("ai.response.text", "ai.response.object")),
        "toolCalls": attributes.get("ai.response.toolCalls"),
        "finish_reason": attributes.get("ai.response.finishReason"),
    }
    return {"role": "assistant", **reply} if reply["content"] or reply["toolCalls"] else None


def _numbered(attributes: Fields, prefix: str) -> list[Any] | None:
    """Rebuild the list that is written as "prefix.0.role", "prefix.0.content" and so on."""
    tree = _Branch()
    for key, value in attributes.items():
        if not key.startswith(f"{prefix}."):
            continue
        *path, last = key.removeprefix(f"{prefix}.").split(".", MAX_DEPTH)
        if not (path and path[0].isdecimal()):
            continue
        branch = tree
        for name in (name for name in path if name not in _WRAPPERS):
            if not isinstance(branch.get(name), _Branch):
                branch[name] = _Branch()
            branch = branch[name]
        branch[last] = value
    return _rebuilt(tree) if tree else None


class _Branch(dict[str, Any]):
    """An object or a list that is being rebuilt from numbered attributes."""


def _rebuilt(node: Any) -> Any:
    if not isinstance(node, _Branch):
        return node
    if all(key.isdecimal() for key in node):
        return [_rebuilt(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    if "json_schema" in node:
        return node["json_schema"]
    fields = {"content" if key == "contents" else key: _rebuilt(v) for key, v in node.items()}
    # An attribute cannot hold a list of objects, so blocks are written as JSON text.
    blocks = from_json(fields.get("content"))
    if isinstance(blocks, list) and blocks and all(type_of(b) in _BLOCK_TYPES for b in blocks):
        fields["content"] = blocks
    return fields
