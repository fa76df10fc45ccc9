import gzip
import json
import tracemalloc

import pytest

from interp.errors import InterpError
from interp.tasks import load_items, read_conversations
from interp.tasks.readers import streaming, traces
from interp.tasks.readers.archives import zipfile
from interp.tasks.readers.messages import has_unreadable_media
from tests.tasks.readers.samples import (
    FIRST,
    HULL,
    OTEL_INPUT,
    OTEL_TOOL,
    SAMPLES,
    USER,
    assistant,
    item,
    otel,
)

ANSWER = otel("assistant", type="text", content="At six.")


@pytest.fixture
def read(tmp_path):
    def read(*records, **options):
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
        return list(read_conversations(tmp_path / "log.jsonl", **options))

    return read


def span(id, attributes, trace="t", status="OK"):
    context = {"trace_id": trace, "span_id": id}
    return {"context": context, "status": {"status_code": status}, "attributes": attributes}


def chat(id, messages, reply, trace="t", operation="chat"):
    attributes = {"gen_ai.input.messages": messages, "gen_ai.output.messages": [reply]}
    return span(id, {"gen_ai.operation.name": operation, **attributes}, trace)


def roles(conversation):
    return [message["role"] for message in conversation.item.messages]


@pytest.mark.parametrize("turns", ["last", "all"])
@pytest.mark.parametrize("second_input", [OTEL_INPUT, OTEL_INPUT[2:]])
def test_each_call_to_the_model_is_read_once_with_its_history(read, turns, second_input):
    first, other, second = read(
        chat("1", OTEL_INPUT[:1], OTEL_INPUT[1]),
        chat("2", OTEL_INPUT[:1], ANSWER, trace="u"),
        span("3", OTEL_TOOL, status="ERROR"),
        span("4", {"http.route": "/chat"}),
        chat("5", second_input, ANSWER),
        chat("6", OTEL_INPUT[:1], ANSWER, operation="invoke_agent"),
        turns=turns,
    )
    assert [(c.item.id, c.item.group) for c in (first, other, second)] == [
        *zip("125", "tut", strict=True)
    ]
    assert roles(second) == ["user", "assistant", "tool"]
    assert second.item.messages[-1]["is_error"] is True


def test_an_agent_is_read_if_its_trace_has_no_call_to_the_model(read):
    (conversation,) = read(chat("1", OTEL_INPUT[:1], ANSWER, operation="invoke_agent"))
    assert conversation.reply["content"] == "At six."


def test_the_runs_of_tools_fill_in_an_input_that_is_not_logged(read):
    observations = [
        {"type": "GENERATION", "startTime": "3", "output": "At six."},
        {"type": "TOOL", "startTime": "2", "name": "tides", "output": "06:10"},
        {"type": "GENERATION", "startTime": "1", "input": USER, "output": FIRST},
    ]
    trace = {"id": "t", "input": {"system": "Be brief."}}
    _, answer = read({"trace": trace, "observations": observations})
    assert roles(answer) == ["system", "user", "assistant", "tool"]
    result = {"role": "tool", "content": "06:10", "name": "tides", "tool_call_id": "a"}
    assert answer.item.messages[-1] == result


def test_a_prompt_that_is_only_a_system_message_is_the_request(read):
    (conversation,) = read(chat("1", [otel("system", type="text", content="Tides?")], ANSWER))
    assert conversation.item.messages == (USER,)


def test_a_trace_whose_only_output_is_its_own(read):
    text = f"Thought: Hm\nFunction Name: tides\nFunction Input: {json.dumps(HULL)}\n"
    turn = assistant({"type": "text", "text": f"{text}Function Output: 06:10\n"})
    trace = {"output": json.dumps(str({"role": "assistant", "text": "At six."}))}
    observations = [{"type": "GENERATION", "input": [USER, turn]}]
    (conversation,) = read({"trace": trace, "observations": observations})
    assert roles(conversation) == ["user", "assistant", "tool"]
    assert conversation.reply["content"] == "At six."


def test_a_stored_response_is_continued_while_it_is_remembered(read, monkeypatch):
    first = {"input": "Tides?", "response": {"id": "r", "output": [item("a", "tides", HULL)]}}
    second = {
        "previous_response_id": "r",
        "input": [{"type": "function_call_output", "call_id": "a", "output": "06:10"}],
        "response": {"output": [assistant("At six.", type="message")]},
    }
    _, joined = read(first, second, turns="all")
    assert roles(joined) == ["user", "assistant", "tool"]
    assert not has_unreadable_media(joined.item.messages)
    monkeypatch.setattr(traces, "MAX_OPEN_TRACES", 0)
    _, alone = read(first, second)
    assert roles(alone) == ["user", "tool"]
    assert has_unreadable_media(alone.item.messages)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (span("1", {"gen_ai.operation.name": "chat"}), "span 1: .*no output"),
        (span("1", {"acme.tool_calls": '[{"name": "f"}]'}), "acme.tool_calls"),
        ({"id": "t", "observations": ["o1"]}, "only the ids"),
        ({"observations": [{"type": "SPAN", "output": FIRST}]}, "GENERATION"),
        ({"schemaType": "ModelInvocationLog", "input": {"inputBodyS3Path": "s"}}, "inputBodyJson"),
        ({"traceId": "t", "type": "LLM", "input": [USER]}, "'LLM'"),
        ({"task_id": 0, "traj": []}, "ended before"),
    ],
    ids=range(7),
)
def test_a_trace_that_cannot_be_judged_is_named_and_the_rest_is_read(read, record, message):
    errors = []
    assert len(read(record, SAMPLES["openai"], on_broken=errors.append)) == 1
    with pytest.raises(InterpError, match=f"line 1.*{message}"):
        raise errors[0]


def test_other_spellings_of_a_run_type_and_a_status(read):
    run = SAMPLES["langsmith"]["child_runs"][0] | {"run_type": "chat_model"}
    export = json.loads(json.dumps(SAMPLES["opentelemetry"]).replace('"code": 2', '"code": "2"'))
    assert [c.item.messages[-1]["is_error"] for c in read(run, export)] == [True, True]


def test_a_trace_is_not_a_file_of_items(read, tmp_path):
    read(SAMPLES["langfuse"])
    with pytest.raises(InterpError, match="interp items"):
        load_items(tmp_path / "log.jsonl")


def inspect_log(samples):
    return {"version": 2, "status": "success", "eval": {}, "samples": samples, "reductions": [{}]}


def write_archive(path, samples, compression=zipfile.ZIP_ZSTANDARD):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("header.json", json.dumps(inspect_log(None)))
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    return path


def test_an_inspect_log_reads_the_same_however_it_is_saved(tmp_path):
    samples = [SAMPLES["inspect"] | {"id": id} for id in (2, 10)]
    write_archive(tmp_path / "a.eval", samples[::-1])
    write_archive(tmp_path / "b.eval", samples, zipfile.ZIP_DEFLATED)
    (tmp_path / "c.json").write_text(json.dumps(inspect_log(samples), indent=2))
    (tmp_path / "d.json").write_text(json.dumps(inspect_log(samples), sort_keys=True))
    ids = [conversation.item.id for conversation in read_conversations(tmp_path)]
    assert ids == [f"{file}/{id}/1" for file in "abcd" for id in (2, 10)]
    (tmp_path / "e.json.gz").write_bytes(gzip.compress((tmp_path / "c.json").read_bytes()))
    assert len(list(read_conversations(tmp_path / "e.json.gz"))) == 2


def test_a_sample_that_unpacks_to_too_much_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_RECORD_LENGTH", 5_000)
    large = SAMPLES["inspect"] | {"id": 8, "store": " " * 100_000}
    path, errors = write_archive(tmp_path / "a.eval", [SAMPLES["inspect"], large]), []
    (conversation,) = read_conversations(path, on_broken=errors.append)
    assert conversation.place == f"{path}, samples/7_epoch_1.json"
    assert "samples/8_epoch_1.json: the sample unpacks to more than 5,000" in str(errors[0])


@pytest.mark.parametrize("name", ["a.eval", "a.json", "a.json.gz"])
def test_a_file_that_is_cut_off_is_named(tmp_path, name):
    path, text = tmp_path / name, json.dumps(inspect_log([SAMPLES["inspect"]])).encode()
    archive = write_archive(path, [SAMPLES["inspect"]]).read_bytes()
    whole = {".eval": archive, ".json": text, ".gz": gzip.compress(text)}[path.suffix]
    for length in range(1, len(whole) - 1, 41):
        path.write_bytes(whole[:length])
        with pytest.raises(InterpError, match=name):
            list(read_conversations(path))


@pytest.mark.parametrize("name", ["a.eval", "a.json", "spans.jsonl"])
def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch, name):
    monkeypatch.setattr(traces, "MAX_OPEN_TRACES", 2)
    path, messages = tmp_path / name, [USER, assistant("word " * 20_000)]
    samples = [{"id": id, "epoch": 1, "messages": messages, "events": []} for id in range(150)]
    if name == "a.eval":
        write_archive(path, samples)
    elif name == "a.json":
        path.write_text(json.dumps(inspect_log(samples)))
    else:
        spans = (chat(str(id), [USER], messages[1], trace=str(id)) for id in range(150))
        path.write_text("\n".join(map(json.dumps, spans)))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_conversations(path)) == 150
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2_000_000
