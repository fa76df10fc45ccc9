"""OpenAI's Responses API, in which a conversation is a flat list of items."""

from typing import Any

from interp.tasks.readers.coerce import (
    PROMPT_KEYS,
    REPLY_KEYS,
    as_list,
    first_of,
    from_literal,
    type_of,
    without,
)
from interp.tasks.readers.formats.format import (
    BY_PROVIDER,
    CONTINUES,
    RESPONSE_ID,
    SAME_TURN,
    Fields,
    Format,
)
from interp.tasks.readers.message_parts import (
    UNREAD_DOCUMENT,
    AddedTools,
    Part,
    ToolCall,
    ToolResult,
    media,
    to_call,
)

# These calls hold their own result, under the key given, if the request asked for it.
_RESULT_KEYS = {
    "web_search_call": "results",
    "file_search_call": "results",
    "code_interpreter_call": "outputs",
    "image_generation_call": "result",
    "mcp_call": "output",
}
_BUILT_IN = ("computer", "local_shell", "shell", "apply_patch", "tool_search", "clock")
_CALLS = (*(f"{tool}_call" for tool in _BUILT_IN), "program", "mcp_approval_request")
_OUTPUTS = (
    *(f"{tool}_call_output" for tool in (*_BUILT_IN, "function", "custom_tool")),
    *("program_output", "tool_search_output"),
)
_TOOL_LISTS = ("mcp_list_tools", "additional_tools")
_UNSHOWN = ("item_reference", "compaction")
_MODEL_ITEMS = ("function_call", "custom_tool_call", "reasoning", *_RESULT_KEYS, *_CALLS)
_ARGUMENT_KEYS = ("action", "actions", "queries", "code", "operation", "revised_prompt")


def _record(fields: Fields) -> Fields | None:
    prompt = from_literal(fields.get("input"))
    response = from_literal(first_of(fields, (*REPLY_KEYS, "output")))
    body = response if isinstance(response, dict) and _response(response) is not None else {}
    is_request = PROMPT_KEYS.isdisjoint(fields) and (isinstance(prompt, list) or "model" in fields)
    if prompt is None or "messages" in fields or not (body or is_request):
        return None
    is_items = isinstance(prompt, list | dict)
    return without(fields, "input", "instructions", "output", *PROMPT_KEYS, *REPLY_KEYS) | {
        "messages": prompt if is_items else [{"role": "user", "content": fields["input"]}],
        "system": first_of(fields, ("instructions", "system")),
        "tools": fields.get("tools", body.get("tools")),
        "response": first_of(fields, (*REPLY_KEYS, "output")),
        CONTINUES: first_of(fields, ("previous_response_id", "conversation")),
        RESPONSE_ID: fields.get("conversation") or body.get("id"),
    }


def _response(body: Fields) -> list[Any] | None:
    items = body.get("output")
    if not isinstance(items, list) or not (items or body.get("object") == "response"):
        return None
    if not all(type_of(item) for item in items):
        return None
    # An item of a kind that is not known is passed on as a block, which is then refused by name.
    items = [item if "role" in item or _message(item) else _piece(item) for item in items]
    details = body.get("incomplete_details")
    reason = details.get("reason") if isinstance(details, dict) else None
    ending = {"role": "assistant", "finish_reason": reason, SAME_TURN: True}
    return [*items, ending] if reason else items


def _message(item: Fields) -> Fields | None:
    kind = type_of(item)
    if kind == "additional_tools":
        return {"role": "tool", "content": [item]}
    if "role" in item:
        return None
    if kind in (*_MODEL_ITEMS, "mcp_list_tools"):
        return _piece(item)
    if kind in _UNSHOWN:
        return {"role": "user", "content": [UNREAD_DOCUMENT]}
    if kind in _OUTPUTS:
        return {"role": "tool", "content": _output(item)}
    if kind == "mcp_approval_response":
        answer = "Approved." if item.get("approve") else "Denied."
        return {"role": "user", "content": answer}
    return None


def _piece(item: Fields) -> Fields:
    return {"role": "assistant", "content": [item], SAME_TURN: True}


def _block(item: Fields) -> list[Part] | None:
    kind, call_id = type_of(item), first_of(item, ("call_id", "id"))
    if kind == "function_call":
        return [to_call(item)]
    if kind == "custom_tool_call":
        return [ToolCall(item.get("name"), {"input": item.get("input", "")}, call_id)]
    if kind in _TOOL_LISTS:
        return [AddedTools(item.get("tools"), by_provider=kind == "mcp_list_tools")]
    if kind in _OUTPUTS:
        return _output(item)
    if kind not in _CALLS and kind not in _RESULT_KEYS:
        return None
    arguments = item.get("arguments") or {k: item[k] for k in _ARGUMENT_KEYS if item.get(k)}
    name = item.get("name") or kind.removesuffix("_call")
    call = ToolCall(name, arguments, call_id, by_provider=True)
    if kind in _CALLS:
        return [call]
    shown = item.get("error") or item.get(_RESULT_KEYS[kind]) or [UNREAD_DOCUMENT]
    if kind == "image_generation_call" and not _failed(item):
        shown = [media("image")]
    return [call, ToolResult(shown, call_id, name, _failed(item), by_provider=True)]


def _output(item: Fields) -> list[Part]:
    content = first_of(item, ("output", "result", "tools"))
    if type_of(content) == "computer_screenshot":
        content = [media("image")]
    result = ToolResult(content, first_of(item, ("call_id", "id")), item.get("name"), _failed(item))
    return [result, AddedTools(item["tools"])] if item.get("tools") else [result]


def _failed(item: Fields) -> bool:
    return bool(item.get("error")) or item.get("status") == "failed"


def _tool(entry: Fields) -> list[Any] | None:
    if type_of(entry) == "namespace":
        return as_list(entry.get("tools"), "the tools of a namespace")
    if type_of(entry) == "mcp" and entry.get("server_label"):
        return [{"name": entry["server_label"], BY_PROVIDER: True}]
    return None


FORMAT = Format(record=_record, response=_response, message=_message, block=_block, tool=_tool)
