"""Decodes a recorded HTTP body, and joins a stream of events into the response that it spells."""

import gzip
import json
from typing import Any

Json = dict[str, Any]


def read_body(message: Json) -> Json | None:
    """The JSON of a request or a response. It is None for a binary stream, such as Bedrock's."""
    body = message.get("parsed_body") or message.get("body")
    body = body.get("string", body) if isinstance(body, dict) else body
    if isinstance(body, dict):
        return body
    try:
        if isinstance(body, bytes):
            body = (gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body).decode()
        lines = [line[5:].strip() for line in (body or "").split("\n") if line.startswith("data:")]
        events = [json.loads(line) for line in lines if line != "[DONE]"]
        return _join(events) if events else json.loads(body or "null")
    except ValueError:
        return None


def _join(events: list[Json]) -> Json | None:
    if any("choices" in event for event in events):
        return _join_openai_chat(events)
    if any("candidates" in event for event in events):
        return _join_gemini(events)
    if events[0].get("type") == "message_start":
        return _join_anthropic(events)
    return next((e["response"] for e in events if e.get("type") == "response.completed"), None)


def _join_openai_chat(events: list[Json]) -> Json:
    text, finish = "", None
    calls: dict[int, Json] = {}
    for choice in (choice for event in events for choice in event.get("choices") or ()):
        delta, finish = choice.get("delta") or {}, choice.get("finish_reason") or finish
        text += delta["content"] if isinstance(delta.get("content"), str) else ""
        for piece in delta.get("tool_calls") or ():
            empty = {"id": piece.get("id"), "function": {"name": "", "arguments": ""}}
            function = calls.setdefault(piece.get("index", len(calls)), empty)["function"]
            for key in function:
                function[key] += piece.get("function", {}).get(key) or ""
    message = {"role": "assistant", "content": text, "tool_calls": list(calls.values())}
    return {"choices": [{"message": message, "finish_reason": finish}]}


def _join_gemini(events: list[Json]) -> Json:
    parts: list[Json] = []
    for candidate in (c for event in events for c in event.get("candidates", ())):
        for part in candidate.get("content", {}).get("parts", ()):
            last = parts[-1] if parts else {}
            if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
                last["text"] += part["text"]
            else:
                parts.append(part)
    return {"candidates": [{"content": {"role": "model", "parts": parts}}]}


def _join_anthropic(events: list[Json]) -> Json:
    message, blocks = events[0]["message"], {}
    for event in events:
        if event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            block = blocks[event["index"]]
            for key in event["delta"].keys() & {"text", "thinking", "partial_json"}:
                block[key] = block.get(key, "") + event["delta"][key]
        elif event["type"] == "message_delta":
            message |= event["delta"]
    for block in blocks.values():
        if arguments := block.pop("partial_json", ""):
            block["input"] = json.loads(arguments)
    return message | {"content": list(blocks.values())}
