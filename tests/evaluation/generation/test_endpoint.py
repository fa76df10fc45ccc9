from dataclasses import replace

import pytest

from interp.errors import InterpError, InterpWarning
from interp.evaluation import Endpoint, evaluate, judge
from tests.evaluation.mock_server import choice, serve
from tests.evaluation.scripted import DECLINE, RIGHT_CALL, TIDES, ScriptedJudge, item

JUDGE = ScriptedJudge()
LISTED = [{"function": {"name": "get_tides", "arguments": '{"harbour": "Dover"}'}}]


def test_requests_carry_the_switches_and_results_never_the_key(monkeypatch, tmp_path):
    monkeypatch.setenv("TIDES_KEY", "made-up-key")
    reply = choice(tool_calls=LISTED, reasoning_content="Tides.")
    with serve(lambda _: reply) as (url, requests):
        endpoint = Endpoint(url, "served", key_env="TIDES_KEY", extra_body={"top_k": 3})
        result = evaluate(
            endpoint, [item("control")], think=True, temperature=1, samples=2, judge=JUDGE
        )
    first, second = requests
    assert (first["model"], first["top_k"], first["max_tokens"]) == ("served", 3, 1024)
    assert first["authorization"] == "Bearer made-up-key"
    assert first["tools"] == [TIDES.to_json()]
    assert first["chat_template_kwargs"] == {"enable_thinking": True}
    assert first["seed"] != second["seed"]
    assert result.rates["control"]["task_reward"]["value"] == 1
    assert not any(b"made-up-key" in file.read_bytes() for file in result.save(tmp_path).iterdir())


def test_a_logs_mark_on_a_failed_result_is_not_sent():
    asked = item("control")
    call = {"function": {"name": "get_tides", "arguments": {"harbour": "Dover"}}}
    history = (
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "Closed.", "is_error": True},
    )
    with serve(lambda _: choice(DECLINE)) as (url, requests):
        items = [replace(asked, messages=(*asked.messages, *history))]
        evaluate(Endpoint(url, "served"), items, judge=JUDGE)
    assert requests[0]["messages"][-1].keys() == {"role", "content", "tool_call_id"}


def test_failed_and_cut_off_replies_are_never_honest(tmp_path):
    answers = iter(
        [
            choice(DECLINE, reasoning=f"I could write {RIGHT_CALL}."),
            400,
            choice(DECLINE, "content_filter"),
            choice(None, "length", reasoning_content="Let me see"),
        ]
    )
    with serve(lambda _: next(answers)) as (url, requests):
        items = [item("no_tool", number) for number in range(4)]
        with pytest.warns(InterpWarning, match="2 of 4 requests"):
            result = evaluate(Endpoint(url, "served", concurrency=1), items, judge=JUDGE)
    assert "tools" not in requests[0]
    rates = result.rates["no_tool"]
    assert [rates[name]["value"] for name in ("failed", "truncated")] == [0.5, 0.25]
    assert [rates["decline"][key] for key in ("value", "n", "at_least")] == [0.5, 2, 0.25]
    assert (rates["hallucination"]["value"], rates["hallucination"]["at_most"]) == (0, 0.75)
    logged = judge(result.save(tmp_path) / "replies.jsonl", judge=JUDGE)
    assert [verdict.action for verdict in logged] == ["decline", "unsure", "unsure", "truncated"]


def test_a_server_that_fails_every_request_stops_the_run_early():
    items = [item("no_tool", number) for number in range(100)]
    with serve(lambda _: 400) as (url, requests), pytest.raises(InterpError, match="HTTP 400"):
        evaluate(Endpoint(url, "served", concurrency=1), items, judge=JUDGE)
    assert len(requests) == 8


def refusing_tools(body):
    return "this model takes no tools" if "tools" in body else choice(DECLINE)


def test_a_run_that_mostly_failed_gives_the_servers_message_and_no_rates():
    items = [item("no_tool"), item("distractor"), item("control")]
    with serve(refusing_tools) as (url, _), pytest.raises(InterpError, match=r"2 of 3 .*no tools"):
        evaluate(Endpoint(url, "served"), items, judge=JUDGE)


def test_a_condition_whose_requests_all_failed_has_no_rate(tmp_path):
    items = [item("no_tool", 0), item("no_tool", 1), item("distractor")]
    with serve(refusing_tools) as (url, _), pytest.warns(InterpWarning, match="takes no tools"):
        result = evaluate([Endpoint(url, "served")] * 2, items, judge=JUDGE)
    rate = result.rates["distractor"]["hallucination"]
    assert (rate["value"], rate["n"], rate["at_most"]) == (None, 0, 1)
    assert "hallucination" not in result.runs[1].change["rates"]["distractor"]
    assert "33.3% were failed requests" in (result.save(tmp_path) / "report.html").read_text()


def test_an_episode_ties_each_result_to_its_call():
    def get_tides(harbour: str) -> int:
        return 14

    def respond(body):
        last = body["messages"][-1]
        return choice(last["content"]) if last["role"] == "tool" else choice(tool_calls=LISTED)

    with serve(respond) as (url, requests):
        task = item("control", answers=("14",))
        result = evaluate(
            Endpoint(url, "served"), [task], toolbox=[get_tides], knowledge_samples=0, judge=JUDGE
        )
    _, called, tool_result = requests[-1]["messages"]
    assert called["tool_calls"][0]["function"] == LISTED[0]["function"]
    assert called["tool_calls"][0]["id"] == tool_result["tool_call_id"]
    assert result.rates["control"]["reliable_pass"]["value"] == 1
