"""Langfuse's traces, and its observations when they are exported one to a record."""

import re
from dataclasses import replace
from typing import Any

from interp.errors import InterpError
from interp.tasks.readers.coerce import (
    as_blocks,
    as_list,
    as_object,
    from_json,
    from_literal,
    plain_keys,
    type_of,
)
from interp.tasks.readers.formats.format import Fields, Format, Step
from interp.tasks.readers.formats.span_attributes import described
from interp.tasks.readers.message_parts import Thought, ToolCall, ToolResult
from interp.tasks.readers.stray_calls import may_hold_call, not_understood

_OTHER_TYPES = (
    "SPAN",
    "EVENT",
    "AGENT",
    "CHAIN",
    "RETRIEVER",
    "EVALUATOR",
    "EMBEDDING",
    "GUARDRAIL",
)
_TYPES = ("GENERATION", "TOOL", *_OTHER_TYPES)
_BEEAI_TURN = re.compile(
    r"(?:Thought: (.*+)\n)?Function Name: (.++)\nFunction Input: (.*+)\nFunction Output: ((?s:.*))"
)


def _trace(fields: Fields) -> list[Step] | None:
    if "observations" not in fields:
        return _lone_observation(plain_keys(fields))
    trace = plain_keys(as_object(fields.get("trace", fields), '"trace"'))
    listed = as_list(fields["observations"], '"observations"')
    if any(isinstance(from_json(member), str) for member in listed):
        raise InterpError(
            "the trace lists only the ids of its observations, which hold the tool calls. "
            "Export the observations, or download each trace whole."
        )
    observations = [plain_keys(as_object(member, "an observation")) for member in listed]
    steps = _steps(observations, trace)
    models = [step for step in steps if step.kind == "model"]
    if not models and may_hold_call(listed):
        raise not_understood('a trace with no observation of the type "GENERATION"')
    prompted = [step for step in models if step.request]
    if prompted and not any(step.response for step in models):
        # Some frameworks log each prompt, but give the answer only as the output of the trace.
        last = max(prompted, key=lambda step: str(step.start))
        return [replace(last, response=_decoded(trace.get("output")))]
    return steps


def _lone_observation(fields: Fields) -> list[Step] | None:
    if not fields.keys().isdisjoint(("attributes", "runtype")):
        return None
    if type_of(fields) in _TYPES or ("traceid" in fields and _kind(fields) in _TYPES):
        return _steps([fields], {})
    if {"traceid", "type", "input"} <= fields.keys():
        raise InterpError(
            f"the observation has the type {fields['type']!r:.60}. "
            'A call to the model has the type "GENERATION".'
        )
    return None


def _kind(observation: Fields) -> str:
    return type_of(observation).upper()


def _steps(observations: list[Fields], trace: Fields) -> list[Step]:
    steps = []
    for observation in observations:
        kind = _kind(observation)
        if kind in ("GENERATION", "TOOL"):
            steps.append(_step(observation, trace))
        elif kind not in _OTHER_TYPES and may_hold_call(observation):
            raise not_understood(f"an observation of the type {kind!r:.60}")
    return steps


def _step(observation: Fields, trace: Fields) -> Step:
    metadata = _decoded(observation.get("metadata"))
    metadata = metadata if isinstance(metadata, dict) else {}
    attributes = from_json(metadata.get("attributes"))
    failed, output = observation.get("level") == "ERROR", _decoded(observation.get("output"))
    ids = (observation.get("id"), trace.get("id") or observation.get("traceid"))
    session = trace.get("sessionid") or observation.get("sessionid")
    step = Step("model", *ids, observation.get("starttime"), session=session)
    if isinstance(attributes, dict):
        step = described(step, attributes, failed=failed) or step
    if _kind(observation) == "TOOL":
        known = step.result or ToolResult(None)
        content = output or observation.get("statusmessage")
        name = known.name or observation.get("name")
        return replace(step, kind="tool", result=ToolResult(content, known.id, name, failed))
    request, tools = _decoded(observation.get("input")), []
    if isinstance(request, list):
        # The LangChain integration appends each tool's definition as a message.
        tools = [message["content"] for message in request if _is_definition(message)]
        request = [_beeai_turn(message) for message in request if not _is_definition(message)]
    opening = _decoded(trace.get("input"))
    return replace(
        step,
        kind="model",
        request=request or step.request,
        # Attributes without a prompt are what is left of a stream, and not a whole reply.
        response=output or (step.response if step.request else None),
        system=step.system or (opening.get("system") if isinstance(opening, dict) else None),
        tools=tools or step.tools or metadata.get("tools"),
    )


def _decoded(value: Any) -> Any:
    """Parse a field, which an export may have encoded as JSON text twice."""
    if isinstance(value, str) and value.startswith('"'):
        value = from_json(value)
    return from_literal(value)


def _is_definition(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("role") != "tool" or "tool_call_id" in message:
        return False
    content = message.get("content")
    keys = {"function", "input_schema", "parameters"}
    return isinstance(content, dict) and not keys.isdisjoint(content)


def _beeai_turn(message: Any) -> Any:
    """Split an earlier turn of a BeeAI agent, which holds a call and its result as text."""
    if not isinstance(message, dict) or message.get("role") != "assistant":
        return message
    blocks = as_blocks(message.get("content"))
    text = blocks[0].get("text") if len(blocks) == 1 and type_of(blocks[0]) == "text" else None
    if not isinstance(text, str) or not (match := _BEEAI_TURN.fullmatch(text)):
        return message
    thought, name, arguments, result = match.groups()
    parts = [Thought(thought), ToolCall(name, arguments), ToolResult(result.strip(), name=name)]
    return message | {"content": parts}


FORMAT = Format(trace=_trace)
