"""LangChain's messages, as `dumpd`, `messages_to_dict` and `model_dump` write them."""

from interp.tasks.readers.coerce import as_object, first_of, type_of, without
from interp.tasks.readers.formats.format import Fields, Format
from interp.tasks.readers.message_parts import Part, ToolCall, ToolResult, calls_in, media, to_call

_ROLES = ("human", "ai", "system", "tool", "function", "chat")
_CALL_KEYS = ("tool_calls", "invalid_tool_calls")
_RAW_CALL_KEYS = ("tool_calls", "function_call")


def _response(body: Fields) -> list[Fields] | None:
    generations = body.get("generations")
    while isinstance(generations, list) and generations:
        generations = generations[0]
    if not isinstance(generations, dict):
        return None
    message = as_object(generations.get("message") or generations, "a generation")
    info = as_object(generations.get("generation_info") or {}, '"generation_info"')
    return [{"finish_reason": info.get("finish_reason")} | (_message(message) or message)]


def _message(raw: Fields) -> Fields | None:
    kind, message = type_of(raw), raw
    if kind == "constructor" and isinstance(raw.get("id"), list) and raw["id"]:
        kind, message = str(raw["id"][-1]), as_object(raw.get("kwargs"), "a message's kwargs")
    elif isinstance(raw.get("data"), dict) and "role" not in raw:
        message = raw["data"]
    kind = kind.lower().removesuffix("chunk").removesuffix("message")
    is_typed = kind in _ROLES and "role" not in raw
    if not is_typed and raw.keys().isdisjoint(("additional_kwargs", "invalid_tool_calls")):
        return message if message is not raw and "role" in message else None
    extra = as_object(message.get("additional_kwargs") or {}, '"additional_kwargs"')
    ending = as_object(message.get("response_metadata") or {}, '"response_metadata"')
    calls = [call for key in _CALL_KEYS for call in calls_in(message.get(key), f'"{key}"')]
    # The provider's own form of each call is kept too, and sometimes it is the only one.
    originals = [call for key in _RAW_CALL_KEYS for call in calls_in(extra.get(key), f'"{key}"')]
    originals = originals or calls_in(message.get("tool_call_chunks"), '"tool_call_chunks"')
    names = [call.name for call in calls]
    calls += [call for call in originals if call.name not in names]
    rest = without(message, *_CALL_KEYS, "tool_call_chunks", "additional_kwargs", "type")
    optional = {
        "role": message.get("role") or kind,
        "reasoning_content": extra.get("reasoning_content"),
        "refusal": extra.get("refusal"),
        "finish_reason": first_of(ending, ("finish_reason", "stop_reason", "stopReason")),
        "tool_calls": calls,
        "additional_kwargs": None if calls else extra,
    }
    return rest | {key: value for key, value in optional.items() if value}


def _block(block: Fields) -> list[Part] | None:
    kind = type_of(block)
    if kind in ("invalid_tool_call", "tool_call_chunk"):
        return [to_call(block)]
    if kind == "server_tool_call" and "args" in block:
        return [ToolCall(block.get("name"), block["args"], block.get("id"), by_provider=True)]
    if kind == "server_tool_result":
        content, failed = block.get("output") or [media(None)], block.get("status") == "error"
        return [ToolResult(content, block.get("tool_call_id"), failed=failed, by_provider=True)]
    return [media(None)] if kind == "text-plain" and not block.get("text") else None


FORMAT = Format(response=_response, message=_message, block=_block)
