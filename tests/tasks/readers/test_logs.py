import json
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interp.errors import InterpError
from interp.tasks import load_items, read_conversations, to_reply

SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}
TOOL = {"name": "tides", "parameters": SCHEMA}
USER = {"role": "user", "content": "Tides?"}


def openai_call(arguments):
    call = {"id": "c", "type": "function", "function": {"name": "tides", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def anthropic_call(port):
    block = {"type": "tool_use", "id": "c", "name": "tides", "input": {"port": port}}
    return {"role": "assistant", "content": [block]}


OPENAI = {
    "tools": [{"type": "function", "function": TOOL}],
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Tides?"}]},
        openai_call('{"port": "Hull"}'),
        {"role": "tool", "tool_call_id": "c", "content": "06:10"},
        openai_call('{"port": "Leith"}'),
    ],
}
RESULT = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "06:10"}]}
ANTHROPIC = {
    "system": [{"type": "text", "text": "Be brief."}],
    "tools": [{"name": "tides", "input_schema": SCHEMA}],
    "messages": [
        USER,
        anthropic_call("Hull"),
        {"role": "user", "content": [RESULT]},
        anthropic_call("Leith"),
    ],
}
SHAREGPT = {
    "system": "Be brief.",
    "tools": json.dumps([TOOL]),
    "conversations": [
        {"from": "human", "value": "Tides?"},
        {"from": "function_call", "value": '{"name": "tides", "arguments": {"port": "Hull"}}'},
        {"from": "observation", "value": "06:10"},
        {"from": "function_call", "value": '{"name": "tides", "arguments": {"port": "Leith"}}'},
    ],
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "log.jsonl"


def read(path, *records):
    path.write_text("\n".join(map(json.dumps, records)))
    return list(read_conversations(path))


@pytest.mark.parametrize("record", [OPENAI, ANTHROPIC, SHAREGPT])
def test_formats_agree(path, record):
    (conversation,) = read(path, record)
    item, reply = conversation.item, conversation.reply
    assert [(message["role"], message["content"]) for message in item.messages] == [
        ("system", "Be brief."),
        ("user", "Tides?"),
        ("assistant", ""),
        ("tool", "06:10"),
    ]
    assert item.messages[2]["tool_calls"][0]["function"]["arguments"] == {"port": "Hull"}
    assert [(tool.name, tool.parameters) for tool in item.tools] == [("tides", SCHEMA)]
    assert reply["tool_calls"][0]["function"] == {"name": "tides", "arguments": {"port": "Leith"}}


def test_unrecorded_tools_are_not_no_tools(path):
    record = {"query": "Tides?", "reply": "At six."}
    unknown, none = read(path, record, {**record, "tools": []})
    assert (unknown.item.tools, none.item.tools) == (None, ())


def test_an_empty_reply_is_a_reply(path):
    empty = {"role": "assistant", "content": ""}
    records = [{"messages": [USER, empty]}, {"query": "Tides?", "reply": ""}]
    assert [conversation.reply for conversation in read(path, *records)] == [empty, empty]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [USER, {"role": "assistant", "content": "At"}], "finish_reason": "length"},
        {"messages": [USER], "response": {"content": "At", "stop_reason": "max_tokens"}},
        {
            "request": {"messages": [USER]},
            "response": {"choices": [{"message": {"content": "At"}, "finish_reason": "length"}]},
        },
    ],
)
def test_a_cut_off_reply_stays_cut_off(path, record):
    (conversation,) = read(path, record)
    assert conversation.item.messages == (USER,)
    assert conversation.reply == {"role": "assistant", "content": "At", "finish_reason": "length"}


@pytest.mark.parametrize(
    ("written", "arguments"), [('{"a": 1', '{"a": 1'), ("[1]", "[1]"), ([1], "[1]"), ("", {})]
)
def test_broken_arguments_stay_text(written, arguments):
    assert to_reply(openai_call(written))["tool_calls"][0]["function"]["arguments"] == arguments


def test_a_broken_sharegpt_call_is_not_prose(path):
    turns = [USER, {"from": "function_call", "value": '{"name": '}]
    assert read(path, {"conversations": turns})[0].reply["content"].startswith("<tool_call>")


def test_reasoning_and_refusals_are_kept_apart():
    blocks = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "No"}]
    expected = {"role": "assistant", "content": "No", "reasoning_content": "Hm"}
    assert to_reply({"content": blocks}) == expected
    assert to_reply({"content": None, "refusal": "No", "reasoning": "Hm"}) == expected
    assert to_reply(expected) == expected


def test_half_an_emoji_can_still_be_written_out():
    assert to_reply({"content": "Hi \ud83d"})["content"] == "Hi \N{REPLACEMENT CHARACTER}"


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": [USER]}, "no reply"),
        ({"messages": [USER], "response": {"error": "overloaded"}}, "no message"),
        ({**OPENAI, "id": "first"}, "used before"),
    ],
)
def test_a_bad_conversation_is_named(path, record, message):
    with pytest.raises(InterpError, match=f"line 2: .*{message}"):
        read(path, {**OPENAI, "id": "first"}, record)


@pytest.mark.parametrize("layout", ["{}", "[{}]"])
def test_memory_does_not_grow_with_the_log(path, layout):
    record = json.dumps({"query": "Tides?", "reply": "word " * 2_000})
    path.write_text(layout.format(("," if "[" in layout else "\n").join([record] * 1_000)))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_conversations(path)) == 1_000
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 10


def places(value):
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


@given(st.sampled_from([None, 1, True, "", "x", "[]", [], [1], [[]], [{}], {}, {"type": []}]))
def test_a_value_of_any_kind_anywhere_gives_a_result_or_a_message(path, value):
    for record in json.loads(json.dumps([OPENAI, ANTHROPIC, SHAREGPT])):
        for parent, key in list(places(record)):
            original, parent[key] = parent[key], value
            with suppress(InterpError):
                assert isinstance(read(path, record)[0].reply["content"], str)
            with suppress(InterpError):
                assert all(isinstance(m["content"], str) for m in load_items(path)[0].messages)
            parent[key] = original
