"""The samples of an Inspect log. `files` takes them out of the `.eval` or `.json` file."""

from typing import Any

from interp.tasks.readers.coerce import as_list, as_object, type_of
from interp.tasks.readers.formats.format import ID_IN_FILE, Fields, Format, up_to_last_reply
from interp.tasks.readers.message_parts import Part, Thought, ToolCall, ToolResult
from interp.tasks.readers.stray_calls import may_hold_call

_ATTACHMENT = "attachment://"
_SIGNS = ({"epoch", "events"}, {"epoch", "target"}, {"events", "scores", "attachments"})
_OUTCOMES = {"C": True, "I": False, "N": False, "P": False, 1: True, 0: False}


def _record(sample: Fields) -> Fields | None:
    if "messages" not in sample or not any(keys <= sample.keys() for keys in _SIGNS):
        return None
    epoch = sample.get("epoch", 1)
    attachments = as_object(sample.get("attachments", {}), '"attachments"')
    messages = [as_object(m, "a message") for m in as_list(sample["messages"], '"messages"')]
    # An agent may be stopped after a tool's result, so the last reply need not end the sample.
    messages = up_to_last_reply(messages)
    event = _event_of(messages[-1], sample)
    tools = _resolved(as_list(event.get("tools"), '"tools"'), attachments) if event else None
    metadata = {"epoch": epoch, **_outcome(sample.get("scores"))}
    if any(isinstance(tool, dict) and tool.get("name") == "submit" for tool in tools or ()):
        metadata["output_tools"] = ["submit"]
    return {
        ID_IN_FILE: f"{sample.get('id')}/{epoch}",
        "group": f"sample-{sample.get('id')}",
        "messages": _resolved(messages, attachments),
        "tools": tools,
        "tool_choice": event.get("tool_choice"),
        "stop_reason": _choice(event or sample).get("stop_reason"),
        "metadata": metadata,
    }


def _event_of(reply: Fields, sample: Fields) -> Fields:
    """The call to the model that gave a reply. A later call may be a grader's, with other tools."""
    events = [as_object(event, "an event") for event in as_list(sample.get("events"), '"events"')]
    calls = [event for event in events if event.get("event") == "model"]
    for event in reversed(calls):
        message = _choice(event).get("message")
        if reply.get("id") and isinstance(message, dict) and message.get("id") == reply["id"]:
            return event
    scoring = (at for at, event in enumerate(events) if event.get("type") in ("scorer", "scorers"))
    solving = events[: next(scoring, len(events))]
    return next((event for event in reversed(solving) if event.get("event") == "model"), {})


def _choice(holder: Fields) -> Fields:
    choices = as_list(as_object(holder.get("output") or {}, '"output"').get("choices"), '"choices"')
    return as_object(choices[0], "a choice") if choices else {}


def _outcome(scores: Any) -> Fields:
    """Whether the sample succeeded, if each of its scores says right or wrong."""
    values = [
        as_object(s, "a score").get("value") for s in as_object(scores or {}, '"scores"').values()
    ]
    if not values or not all(isinstance(v, str | int | float) and v in _OUTCOMES for v in values):
        return {}
    return {"succeeded": all(_OUTCOMES[value] for value in values)}


def _resolved(value: Any, attachments: Fields) -> Any:
    """Put back the long texts that Inspect stores once and refers to."""
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    if isinstance(value, dict):
        return {key: _resolved(member, attachments) for key, member in value.items()}
    if isinstance(value, list):
        return [_resolved(member, attachments) for member in value]
    return value


def _message(message: Fields) -> Fields | None:
    if message.get("role") != "tool" or not isinstance(message.get("function"), str):
        return None
    error = message.get("error")
    shown = error.get("message") if isinstance(error, dict) else None
    return message | {"name": message["function"], "content": shown or message.get("content")}


def _block(block: Fields) -> list[Part] | None:
    kind = type_of(block)
    if kind == "tool_use" and "tool_type" in block:
        name, call_id, error = block.get("name"), block.get("id"), block.get("error")
        return [
            ToolCall(name, block.get("arguments"), call_id, by_provider=True),
            ToolResult(error or block.get("result"), call_id, name, bool(error), by_provider=True),
        ]
    if kind == "reasoning" and block.get("redacted"):
        return [Thought(block.get("summary"))]
    return [] if kind == "data" and not may_hold_call(block) else None


FORMAT = Format(record=_record, message=_message, block=_block)
