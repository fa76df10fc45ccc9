"""LangSmith's runs, one to a record or nested under "child_runs"."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from interp.tasks.readers.coerce import as_list, as_object, first_of, from_literal, type_of
from interp.tasks.readers.formats.format import Fields, Format, Step
from interp.tasks.readers.message_parts import ToolResult
from interp.tasks.readers.stray_calls import may_hold_call, not_understood

_MODEL_KINDS = ("llm", "chat_model")
_OTHER_KINDS = ("chain", "retriever", "embedding", "prompt", "parser")


def _trace(fields: Fields) -> list[Step] | None:
    if "run_type" not in fields and not {"inputs", "outputs"} <= fields.keys():
        return None
    return list(_steps(fields, first_of(fields, ("trace_id", "id")), is_root=True))


def _steps(run: Fields, trace: Any, *, is_root: bool) -> Iterator[Step]:
    kind = run.get("run_type", "llm")
    extra = as_object(run.get("extra") or {}, '"extra"')
    settings = as_object(extra.get("invocation_params") or {}, '"invocation_params"')
    metadata = as_object(extra.get("metadata") or {}, '"metadata"')
    inputs, outputs = as_object(run.get("inputs") or {}, '"inputs"'), _unwrapped(run.get("outputs"))
    step = Step(
        "model",
        run.get("id"),
        trace,
        run.get("start_time"),
        request={"tool_choice": settings.get("tool_choice")} | _request(inputs),
        response=outputs,
        tools=first_of(settings, ("tools", "functions")),
        session=first_of(metadata, ("thread_id", "session_id", "conversation_id")),
    )
    if kind in _MODEL_KINDS:
        yield step
    elif kind == "tool":
        yield replace(step, kind="tool", result=_result(run, outputs))
    elif kind not in _OTHER_KINDS and may_hold_call(outputs):
        raise not_understood(f"a run of the type {kind!r:.60}")
    elif is_root and not run.get("parent_run_id") and "messages" in inputs and outputs:
        yield replace(step, kind="summary")
    if kind not in _MODEL_KINDS and (key := _other_runs(run)):
        raise not_understood(f"the key {key!r:.60} of a run")
    for child in as_list(run.get("child_runs"), '"child_runs"'):
        yield from _steps(as_object(child, "a run"), trace, is_root=False)


def _other_runs(run: Fields) -> str | None:
    """The key of any list of runs other than "child_runs"."""
    lists = {key: v for key, v in run.items() if key != "child_runs" and isinstance(v, list)}
    keys = (k for k, v in lists.items() if any(isinstance(m, dict) and "run_type" in m for m in v))
    return next(keys, None)


def _request(inputs: Fields) -> Fields:
    """A chat model logs a batch of conversations, of which a run has one."""
    batch = inputs.get("messages")
    if isinstance(batch, list) and len(batch) == 1 and isinstance(batch[0], list):
        return inputs | {"messages": batch[0]}
    prompts = inputs.get("prompts")
    return {"query": prompts[0]} if isinstance(prompts, list) and len(prompts) == 1 else inputs


def _unwrapped(outputs: Any) -> Any:
    """LangSmith puts a value that is not an object under "output"."""
    outputs = from_literal(outputs)
    is_wrapped = isinstance(outputs, dict) and outputs.keys() == {"output"}
    return outputs["output"] if is_wrapped else outputs or None


def _result(run: Fields, output: Any) -> ToolResult:
    message = output.get("kwargs") if type_of(output) == "constructor" else output
    if isinstance(message, dict) and "tool_call_id" in message:
        failed = message.get("status") == "error"
        return ToolResult(message.get("content"), message["tool_call_id"], run.get("name"), failed)
    return ToolResult(run.get("error") or output, None, run.get("name"), bool(run.get("error")))


FORMAT = Format(trace=_trace)
