"""Anthropic's Messages API."""

from typing import Any

from interp.tasks.readers.coerce import as_blocks, as_text, type_of
from interp.tasks.readers.formats.format import BY_PROVIDER, Fields, Format
from interp.tasks.readers.message_parts import (
    UNREAD_DOCUMENT,
    AddedTools,
    Part,
    Sources,
    Text,
    ToolCall,
    ToolResult,
    to_call,
)


def _message(message: Fields) -> Fields | None:
    """Join the pieces into which citations cut a sentence, and keep the passages that they cite."""
    blocks = as_blocks(message.get("content"))
    citations = [
        {key: citation.get(key) for key in ("title", "url", "cited_text")}
        for block in blocks
        if type_of(block) == "text"
        for citation in as_blocks(block.get("citations"))
        if isinstance(citation, dict)
    ]
    if not citations:
        return None
    joined: list[Any] = []
    for block in blocks:
        if type_of(block) == "text" and joined and type_of(joined[-1]) == "text":
            texts = (as_text(b.get("text", ""), "a message's content") for b in (joined[-1], block))
            joined[-1] = joined[-1] | block | {"text": "".join(texts)}
        else:
            joined.append(block)
    from_the_web = [citation for citation in citations if citation["url"]]
    return message | {"content": [Sources(from_the_web), *joined] if from_the_web else joined}


def _block(block: Fields) -> list[Part] | None:
    kind = type_of(block)
    if kind in ("tool_use", "mcp_tool_use"):
        return [to_call(block)]
    if kind == "server_tool_use":
        return [ToolCall(block.get("name"), block.get("input"), block.get("id"), by_provider=True)]
    if kind == "tool_result":
        content, failed = block.get("content"), bool(block.get("is_error"))
        # A result that refers to tools answers a tool search, which the API defines.
        is_search = any(type_of(member) == "tool_reference" for member in as_blocks(content))
        return [ToolResult(content, block.get("tool_use_id"), None, failed, is_search)]
    if kind.endswith("_tool_result"):
        return [_provider_result(block)]
    if kind == "mcp_tool_listing":
        return [AddedTools(block.get("tools"), by_provider=True)]
    if kind == "document" and isinstance(source := block.get("source"), dict):
        return [Text(source.get("data"))] if type_of(source) == "text" else None
    if kind == "search_result":
        return [Text.of_json(block)]
    if kind in ("compaction", "container_upload"):
        return [UNREAD_DOCUMENT]
    return [] if kind == "fallback" else None


def _provider_result(block: Fields) -> ToolResult:
    content = block.get("content")
    failed = (
        bool(block.get("is_error"))
        or type_of(content).endswith("_error")
        or (isinstance(content, dict) and bool(content.get("return_code")))
    )
    hidden: list[str] = []
    readable = _readable(content, hidden)
    if hidden:
        readable = [Text.of_json(readable), UNREAD_DOCUMENT]
    return ToolResult(readable, block.get("tool_use_id"), failed=failed, by_provider=True)


def _readable(value: Any, hidden: list[str]) -> Any:
    """Copy a result without its encrypted or binary values, whose keys are added to `hidden`."""
    if isinstance(value, list):
        return [_readable(member, hidden) for member in value]
    if not isinstance(value, dict):
        return value
    is_binary = type_of(value) == "base64"
    keys = [key for key in value if key.startswith("encrypted_") or (is_binary and key == "data")]
    hidden += keys
    return {key: _readable(member, hidden) for key, member in value.items() if key not in keys}


def _tool(entry: Fields) -> list[Any] | None:
    if type_of(entry) != "mcp_toolset":
        return None
    return [{"name": entry.get("mcp_server_name") or "mcp", BY_PROVIDER: True}]


FORMAT = Format(message=_message, block=_block, tool=_tool)
