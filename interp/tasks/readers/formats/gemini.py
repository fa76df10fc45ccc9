"""Google's Gemini API and Vertex AI. Their keys are in camelCase or, from Python, in snake_case."""

import re
from typing import Any

from interp.tasks.readers.coerce import (
    as_blocks,
    as_list,
    as_object,
    first_of,
    from_literal,
    plain_keys,
    type_of,
    without,
)
from interp.tasks.readers.formats.format import BY_PROVIDER, Fields, Format
from interp.tasks.readers.message_parts import (
    Part,
    Sources,
    Text,
    Thought,
    ToolCall,
    ToolResult,
    media,
    to_call,
)

_PROVIDER_TOOLS = (
    *("googlesearch", "googlesearchretrieval", "googlemaps", "enterprisewebsearch", "retrieval"),
    *("codeexecution", "urlcontext", "filesearch", "computeruse", "mcpservers"),
)
# Vertex AI's older SDK writes the number of the finish reason, in which 2 is MAX_TOKENS.
_CUT_OFF = ("MAX_TOKENS", 2)
_BROKEN_CALL = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", 9)


def _record(fields: Fields) -> Fields | None:
    if "contents" not in fields or "messages" in fields:
        return None
    config = fields.get("config")
    settings = plain_keys(fields) | (plain_keys(config) if isinstance(config, dict) else {})
    contents = from_literal(fields["contents"])
    turns = contents if isinstance(contents, list | dict) else fields["contents"]
    if any(isinstance(turn, dict) and "parts" in turn for turn in as_blocks(turns)):
        turns = [_with_role(turn, "user") for turn in as_blocks(turns)]
    else:
        turns = [{"role": "user", "content": turns}]
    system = settings.get("systeminstruction")
    read = ("contents", "config", "systemInstruction", "systeminstruction", "system_instruction")
    return without(fields, *read) | {
        "messages": turns,
        "system": system.get("parts", system) if isinstance(system, dict) else system,
        "tools": settings.get("tools"),
        "tool_choice": _tool_choice(settings.get("toolconfig")),
    }


def _with_role(turn: Any, role: str) -> Any:
    return turn | {"role": turn.get("role") or role} if isinstance(turn, dict) else turn


def _tool_choice(config: Any) -> Any:
    calling = plain_keys(as_object(config or {}, '"toolConfig"')).get("functioncallingconfig")
    calling = plain_keys(as_object(calling or {}, '"functionCallingConfig"'))
    if str(calling.get("mode")).upper() != "ANY":
        return None
    allowed = as_blocks(calling.get("allowedfunctionnames"))
    return {"name": allowed[0]} if len(allowed) == 1 else "required"


def _response(body: Fields) -> list[Fields] | None:
    # The Agent Development Kit logs a candidate by itself.
    is_candidate = isinstance(body.get("content"), dict) and "parts" in body["content"]
    candidates = [body] if is_candidate else body.get("candidates")
    if not (isinstance(candidates, list) and candidates and isinstance(candidates[0], dict)):
        return None
    candidate = plain_keys(candidates[0])
    if candidate.keys().isdisjoint(("content", "finishreason")):
        return None
    content = as_object(candidate.pop("content", {}), "a candidate's content")
    parts, finish = as_blocks(content.get("parts")), candidate.pop("finishreason", None)
    grounding = plain_keys(as_object(candidate.pop("groundingmetadata", {}), "the grounding"))
    pages = grounding.get("groundingchunks") or candidate.get("urlcontextmetadata")
    if pages or grounding.get("websearchqueries"):
        parts = [Sources(pages or []), *parts]
    if finish in _BROKEN_CALL:
        parts = [*parts, ToolCall("", candidate.get("finishmessage") or str(finish))]
    ending = {"role": "assistant", "finish_reason": "length" if finish in _CUT_OFF else None}
    return [candidate | without(content, "parts") | ending | {"content": parts}]


def _block(block: Fields) -> list[Part] | None:
    if type_of(block):
        return None
    part = plain_keys(block)
    parts = [
        read(as_object(part[key], f'"{key}"')) for key, read in _READERS.items() if key in part
    ]
    if "text" in part and (parts or part.get("thought")):
        parts.insert(0, Thought(part["text"]) if part.get("thought") else Text(part["text"]))
    is_empty = bool(part) and part.keys() <= {"thought", "thoughtsignature"}
    return parts if parts or is_empty else None


def _function_result(body: Fields) -> Part:
    response = body.get("response")
    failed = isinstance(response, dict) and bool(response.get("error"))
    content = [Text.of_json(response), media(None)] if body.get("parts") else response
    return ToolResult(content, body.get("id"), body.get("name"), failed)


def _provider_call(body: Fields) -> Part:
    name = str(plain_keys(body).get("tooltype", "tool")).lower()
    return ToolCall(name, body.get("args"), body.get("id"), by_provider=True)


def _provider_result(body: Fields) -> Part:
    return ToolResult(body.get("response") or [media(None)], body.get("id"), by_provider=True)


def _code(body: Fields) -> Part:
    return ToolCall("code_execution", {"code": body.get("code")}, body.get("id"), by_provider=True)


def _code_result(body: Fields) -> Part:
    failed = body.get("outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
    return ToolResult(body.get("output"), body.get("id"), failed=failed, by_provider=True)


def _attachment(body: Fields) -> Part:
    return media(first_of(body, ("mimeType", "mime_type")))


_READERS = {
    "functioncall": to_call,
    "functionresponse": _function_result,
    "toolcall": _provider_call,
    "toolresponse": _provider_result,
    "executablecode": _code,
    "codeexecutionresult": _code_result,
    "inlinedata": _attachment,
    "filedata": _attachment,
}


def _tool(entry: Fields) -> list[Any] | None:
    if "name" in entry or "type" in entry:
        return None
    declared = plain_keys(entry).get("functiondeclarations")
    built_in = [
        {"name": re.sub("(?=[A-Z])", "_", key).lower(), BY_PROVIDER: True}
        for key, value in entry.items()
        if not plain_keys({key: value}).keys().isdisjoint(_PROVIDER_TOOLS)
    ]
    if declared is None and not built_in:
        return None
    return [*as_list(declared, '"functionDeclarations"'), *built_in]


FORMAT = Format(record=_record, response=_response, block=_block, tool=_tool)
