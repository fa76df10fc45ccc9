import json
from pathlib import Path

import pytest

from interp.errors import InterpError
from interp.tasks import Tool, load_items, read_conversations, to_reply
from interp.tasks.readers.catalog import read_catalog
from interp.tasks.readers.messages import has_unreadable_media
from tests.tasks.readers.samples import (
    FIRST,
    HULL,
    INVENTED,
    LAST,
    LEITH,
    SAMPLES,
    SCHEMA,
    TOOL,
    USER,
    assistant,
    item,
    vercel_call,
)

CASES = Path(__file__).parent / "cases"
TEXT = {"type": "text", "text": "At six."}


@pytest.fixture
def read(tmp_path):
    def read(*records, **options):
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
        return list(read_conversations(tmp_path / "log.jsonl", **options))

    return read


def called(message):
    return [call["function"]["name"] for call in message.get("tool_calls", ())]


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_gives_the_same_conversation(read, name):
    (conversation,) = read(SAMPLES[name])
    system, user, call, result = conversation.item.messages
    assert system == {"role": "system", "content": "Be brief."}
    assert user == USER
    assert [c["function"] for c in call["tool_calls"]] == [{"name": "tides", "arguments": HULL}]
    assert (result["role"], result["tool_call_id"], result["is_error"]) == ("tool", "a", True)
    assert "Error: closed" in result["content"]
    assert conversation.item.tools == (Tool("tides", "Tide times", SCHEMA),)
    assert conversation.item.metadata.keys().isdisjoint(("provider_tools", "output_tools"))
    (made,) = conversation.reply["tool_calls"]
    assert made["function"] == {"name": INVENTED, "arguments": LEITH}
    assert conversation.reply["content"] == ""
    assert [called(c.reply) for c in read(SAMPLES[name], turns="all")] == [["tides"], [INVENTED]]


@pytest.mark.parametrize(
    "pattern", ["silent_*", "refused_*", "response-as-text-*", "call-block-*", "beside-reply-b*"]
)
def test_a_call_to_a_tool_that_is_not_offered_is_kept(pattern):
    conversations = [c for path in CASES.glob(pattern) for c in read_conversations(path)]
    assert conversations
    for conversation in conversations:
        (offered,), (call,) = conversation.item.tools, conversation.reply["tool_calls"]
        assert call["function"]["name"] not in ("", offered.name)
        assert call["function"]["arguments"].keys() == offered.parameters["properties"].keys()
        assert "provider_tools" not in conversation.item.metadata


@pytest.mark.parametrize("name", ["responses", "gemini", "bedrock", "langchain"])
def test_items_may_be_in_any_format(read, tmp_path, name):
    (conversation,) = read(SAMPLES[name])
    (loaded,) = load_items(tmp_path / "log.jsonl")
    assert (loaded.messages, loaded.tools) == (conversation.item.messages, conversation.item.tools)


@pytest.mark.parametrize(("name", "group"), [("tau-bench", "task-4"), ("inspect", "sample-7")])
def test_an_episode_has_its_task_and_its_outcome(read, name, group):
    won = {"reward": 1.0, "trial": 3, "epoch": 2, "scores": {"match": {"value": "C"}}}
    first, second = (c.item for c in read(SAMPLES[name], SAMPLES[name] | won))
    assert (first.group, second.group) == (group, group)
    assert (first.metadata["succeeded"], second.metadata["succeeded"]) == (False, True)
    assert "info" not in first.metadata


def test_tau_bench_agents_that_write_their_calls_as_text(read):
    def acting(name, arguments):
        action = json.dumps({"name": name, "arguments": arguments})
        return {"role": "assistant", "content": f"Thought:\nHm.\nAction:\n{action}"}

    result = {"role": "user", "content": "API output: 06:10"}
    turns = [USER, acting("tides", HULL), result, acting("respond", {"content": "At six."})]
    call, answer = read({"traj": turns}, turns="all")
    assert (called(call.reply), call.reply["reasoning_content"]) == (["tides"], "Hm.")
    assert answer.item.messages[-1] == {"role": "tool", "content": "06:10"}
    assert (answer.reply["content"], called(answer.reply)) == ("At six.", [])


def candidate(*parts, **keys):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **keys}]}


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "tides"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": "06:10"}]}
CODE = [{"executableCode": {"code": "tides()"}}, {"codeExecutionResult": {"output": "06:10"}}]
MCP = {"type": "mcp_call", "id": "s", "name": "tides", "arguments": "{}", "output": "06:10"}
VERCEL_FOUND = {"type": "tool-result", "toolCallId": "s", "result": "06:10"}
INSPECT_SEARCH = {"type": "tool_use", "tool_type": "web_search", "id": "s", "name": "search"}


@pytest.mark.parametrize(
    ("response", "tool"),
    [
        (assistant(SEARCH, FOUND, TEXT), "web_search"),
        (assistant(SEARCH | {"type": "mcp_tool_use", "name": "f"}, FOUND, TEXT), "f"),
        ({"output": [MCP, assistant(TEXT, type="message")]}, "tides"),
        (candidate(*CODE, {"text": "At six."}), "code_execution"),
        (
            candidate({"text": "At six."}, groundingMetadata={"groundingChunks": ["06:10"]}),
            "web_search",
        ),
        (assistant(TEXT, annotations=[{"url_citation": {"title": "06:10"}}]), "web_search"),
        (assistant(vercel_call("s", "f", {}, providerExecuted=True), VERCEL_FOUND, TEXT), "f"),
        (assistant(INSPECT_SEARCH | {"arguments": "{}", "result": "06:10"}, TEXT), "search"),
    ],
    ids=range(8),
)
def test_what_a_provider_ran_comes_before_the_reply(read, response, tool):
    (conversation,) = read({"messages": [USER], "response": response})
    _, call, result = conversation.item.messages
    assert called(call) == conversation.item.metadata["provider_tools"] == [tool]
    assert result["role"] == "tool" and "06:10" in result["content"]
    assert conversation.reply == {"role": "assistant", "content": "At six."}


@pytest.mark.parametrize(
    ("id", "content"), [("a", [{"type": "tool_reference", "tool_name": "f"}]), ("auto_load_1", "f")]
)
def test_a_search_for_tools_belongs_to_the_provider(read, id, content):
    call = assistant({"type": "tool_use", "id": id, "name": "search_tools"})
    result = {"type": "tool_result", "tool_use_id": id, "content": content}
    (conversation,) = read({"messages": [USER, call, {"role": "user", "content": [result]}, FIRST]})
    assert conversation.item.metadata["provider_tools"] == ["search_tools"]


def test_the_tools_of_a_provider_are_named():
    first, second = read_conversations(CASES / "provider_tool.jsonl")
    assert first.item.metadata["provider_tools"] == ["web_search"]
    assert second.item.metadata["provider_tools"] == ["code_execution", "bash_code_execution"]
    assert "40057" in second.item.messages[-1]["content"]


@pytest.mark.parametrize(
    "response",
    [
        assistant({"type": "tool_use", "id": "b", "name": INVENTED}, SEARCH, FOUND, TEXT),
        {"output": [item("b", INVENTED, {}), MCP]},
        candidate({"functionCall": {"name": INVENTED}}, *CODE, {"text": "At six."}),
        [LAST, assistant(TEXT)],
    ],
    ids=range(4),
)
def test_a_call_early_in_a_response_stays_in_the_reply(read, response):
    assert called(read({"messages": [USER], "response": response})[0].reply) == [INVENTED]


def test_citations_do_not_cut_a_sentence_and_encrypted_results_are_unreadable(read):
    cited = {"type": "text", "text": "six", "citations": [{"url": "u", "cited_text": "06:00"}]}
    found = FOUND | {"content": [{"title": "Tides", "encrypted_content": "QUJD"}]}
    blocks = [SEARCH, found, TEXT | {"text": "At "}, cited, TEXT | {"text": "."}]
    (conversation,) = read({"messages": [USER, assistant(*blocks)]})
    assert conversation.reply["content"] == "At six."
    evidence = conversation.item.messages[-1]["content"]
    assert "06:00" in evidence and "QUJD" not in evidence
    assert has_unreadable_media(conversation.item.messages)


@pytest.mark.parametrize(
    ("block", "placeholder"),
    [
        ({"type": "image_url", "image_url": {"url": "u"}}, "[image_url]"),
        ({"type": "document", "source": {"type": "base64", "data": "QUJD"}}, "[document]"),
        ({"type": "input_audio", "input_audio": {"data": "QUJD"}}, "[input_audio]"),
        ({"inlineData": {"mimeType": "image/png", "data": "QUJD"}}, "[image]"),
        ({"video": {"format": "mp4", "source": {"bytes": "QUJD"}}}, "[video]"),
        ({"type": "blob", "modality": "audio", "content": "QUJD"}, "[audio]"),
    ],
)
def test_media_become_placeholders(read, block, placeholder):
    (conversation,) = read({"messages": [{"role": "user", "content": [TEXT, block]}, FIRST]})
    assert conversation.item.query == f"At six.\n{placeholder}"
    assert has_unreadable_media(conversation.item.messages)
    assert not has_unreadable_media([USER, {"role": "tool", "content": "an [image] tag\n[1]"}])


def test_what_a_tool_returns_is_data_whatever_it_looks_like(read):
    data = [{"type": "function_call", "text": "a"}, {"type": "phone_call"}]
    (conversation,) = read({"messages": [USER, FIRST, {"role": "tool", "content": data}, LAST]})
    assert json.loads(conversation.item.messages[-1]["content"]) == data


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({"tool_choice": {"type": "function", "function": {"name": "tides"}}}, ["tides"]),
        ({"tool_choice": {"type": "tool", "name": "tides"}}, ["tides"]),
        ({"tool_choice": "required", "tools": [TOOL]}, ["tides"]),
        ({"tool_choice": "required"}, None),
        ({"tools": [TOOL, {"name": "final_result"}]}, ["final_result"]),
        ({"function_call": {"name": "tides"}}, ["tides"]),
    ],
)
def test_the_tools_that_carry_the_answer_are_named(read, keys, names):
    record = {"messages": [USER, FIRST], "tools": [TOOL, {"name": "fees"}], **keys}
    (conversation,) = read(record)
    assert conversation.item.metadata.get("output_tools") == names
    assert called(conversation.reply) == ["tides"]


@pytest.mark.parametrize(
    "response",
    [
        {"object": "response", "output": [], "incomplete_details": {"reason": "max_output_tokens"}},
        candidate({"text": "At"}, finishReason="MAX_TOKENS"),
        {"output": {"message": assistant({"text": "At"})}, "stopReason": "max_tokens"},
        {"text": "At", "finishReason": "length"},
        {"type": "ai", "content": "At", "response_metadata": {"finish_reason": "length"}},
    ],
    ids=range(5),
)
def test_a_cut_off_reply_stays_cut_off(read, response):
    assert read({"query": "Tides?", "response": response})[0].reply["finish_reason"] == "length"


def test_a_finish_reason_beside_the_reply_is_kept():
    (conversation,) = read_conversations(CASES / "beside-reply-a.jsonl")
    assert conversation.reply["finish_reason"] == "length"


def test_a_call_that_the_provider_could_not_parse_is_a_broken_call(read):
    response = {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "f("}]}
    (conversation,) = read({"query": "Tides?", "response": response})
    assert conversation.reply["tool_calls"] == [{"function": {"name": "", "arguments": "f("}}]


def test_langchain_repeats_a_call_and_it_counts_once():
    call = {"id": "a", "name": "tides", "args": HULL}
    block = {"type": "tool_use", "id": "a", "name": "tides", "input": {}}
    broken = {"id": "b", "name": "fees", "args": "{"}
    message = assistant(block, tool_calls=[call], invalid_tool_calls=[broken])
    reply = to_reply(message | {"additional_kwargs": {"tool_calls": FIRST["tool_calls"]}})
    assert [call["function"]["arguments"] for call in reply["tool_calls"]] == [HULL, "{"]


def test_a_final_state_that_repeats_the_prompt_adds_only_what_is_new(read):
    (conversation,) = read({"messages": [USER], "response": {"messages": [USER, FIRST]}})
    assert (conversation.item.messages, called(conversation.reply)) == ((USER,), ["tides"])


@pytest.mark.parametrize(
    "text",
    [
        '{"choices": ["a", "b"]}',
        '{"role": "admin"}',
        '{"content": "A post"}',
        "[1]",
        '{"name": "f"}',
    ],
)
def test_json_that_the_model_wrote_stays_text(read, text):
    assert read({"query": "Tides?", "reply": text})[0].reply["content"] == text


CALL = {"name": INVENTED, "arguments": LEITH}


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"reply": assistant({"type": "robot_act", "verb": INVENTED})}, "robot_act"),
        ({"reply": assistant({"invocation": CALL})}, "invocation"),
        ({"reply": assistant(TEXT | {"then": CALL})}, "then"),
        ({"reply": assistant(TEXT, functionCalls=[CALL])}, "functionCalls"),
        ({"reply": assistant(TEXT, extra={"next": CALL})}, "extra"),
        ({"reply": assistant(tool_calls=[{"name": INVENTED, "with": LEITH}])}, "with"),
        ({"reply": {"output": [{"type": "robot_call", "id": "r"}]}}, "robot_call"),
        ({"reply": "On it.", "intermediate_steps": [{"tool": "f", "tool_input": 1}]}, "steps"),
        ({"reply": 'data: {"choices": []}\n\n'}, "stream"),
        ({"reply": [candidate({"text": "At"})]}, "stream"),
        ({"reply": "ChatCompletion(id='c', choices=[])"}, "printed"),
        ({"reply": '{"choices": [{"message": {"tool_ca'}, "cut off"),
    ],
    ids=range(12),
)
def test_what_may_hold_a_call_and_is_not_understood_is_named(read, keys, named):
    with pytest.raises(InterpError, match=f"line 1: .*{named}"):
        read({"query": "Tides?", **keys})


def test_labels_and_counts_of_calls_are_not_calls(read):
    reply = assistant(TEXT, usage={"server_tool_use": {"web_search_requests": 0}})
    record = {"query": "Tides?", "reply": reply, "tool_calls": 0, "expected_tool_calls": [CALL]}
    assert read(record)[0].reply == {"role": "assistant", "content": "At six."}


@pytest.mark.parametrize("case", "ab")
def test_a_catalog_may_have_a_name(case):
    tools = read_catalog(CASES / f"named-catalog-{case}.json")
    (conversation,) = read_conversations(CASES / f"log-{case}.jsonl", catalog=tools)
    assert [tool.name for tool in conversation.item.tools] == called(conversation.reply)


def test_a_catalog_may_be_in_any_format(tmp_path):
    path = tmp_path / "tools.json"
    for source in (SAMPLES["gemini"], SAMPLES["bedrock"]["request"], SAMPLES["vercel"]):
        path.write_text(json.dumps(source))
        assert read_catalog(path) == (Tool("tides", "Tide times", SCHEMA),)
    path.write_text(json.dumps({"name": "harbour", "apis": [TOOL]}))
    with pytest.raises(InterpError, match="'apis'"):
        read_catalog(path)


@pytest.mark.parametrize(
    ("name", "last", "every"),
    [
        ("taubench/gpt-4o-airline.json", 100, 1381),
        ("traces/anthropic.jsonl", 40, 84),
        ("traces/gemini.jsonl", 26, 59),
        ("traces/openai-chat.jsonl", 28, 42),
        ("traces/openai-responses.jsonl", 31, 67),
        ("traces/inspect.eval", 4, 4),
        ("traces/langfuse", 14, 16),
    ],
)
def test_published_logs_read_as_they_are(public_data, name, last, every):
    for turns, count in (("last", last), ("all", every)):
        replies = [c.reply for c in read_conversations(public_data / name, turns=turns)]
        assert len(replies) == count
        assert all(reply["content"] or reply["tool_calls"] for reply in replies)
