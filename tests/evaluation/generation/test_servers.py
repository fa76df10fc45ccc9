"""What each kind of server is sent, and what is made of a reply that has lost its call."""

import pytest

from interp import load_result
from interp.errors import InterpError, InterpWarning
from interp.evaluation import Endpoint, evaluate, judge
from interp.evaluation.generation.served_replies import read_chat_reply
from interp.evaluation.report.summary import summarise_findings
from tests.evaluation.mock_server import choice, serve
from tests.evaluation.scripted import DECLINE, RIGHT_CALL, ScriptedJudge, item

JUDGE = ScriptedJudge()
THINK_OFF = {"chat_template_kwargs": {"enable_thinking": False}}
PLAIN = {"top_p": 0.5, "top_k": -1, "min_p": 0, "repetition_penalty": 1}


def cost(tokens, reasoning=0):
    details = {"reasoning_tokens": reasoning}
    return {"completion_tokens": tokens, "completion_tokens_details": details}


def findings(result):
    return " ".join(summarise_findings(result.runs, result.items, result.judge))


@pytest.mark.parametrize(
    ("owner", "name", "fields"),
    [
        ("vllm", "vLLM", PLAIN | THINK_OFF),
        ("sglang", "SGLang", PLAIN | THINK_OFF),
        ("llamacpp", "llama.cpp", {"top_k": 0, "min_p": 0, "repeat_penalty": 1} | THINK_OFF),
        ("library", "Ollama", {"reasoning_effort": "none"}),
        ("someone", None, THINK_OFF),
    ],
)
def test_each_server_gets_its_own_fields_and_the_extra_body_wins(owner, name, fields):
    with serve(lambda _: choice(DECLINE), owner) as (url, requests):
        endpoint = Endpoint(url, "served", extra_body={"top_p": 0.5})
        result = evaluate(endpoint, [item("no_tool")], think=False, judge=JUDGE)
    common = {"model", "messages", "temperature", "seed", "max_tokens", "authorization"}
    sent = {key: value for key, value in requests[0].items() if key not in common}
    assert sent == fields | {"top_p": 0.5} == result.runs[0].model["extra_body"]
    assert result.runs[0].model.get("server") == name
    assert ("can remove calls" in findings(result)) == (name in ("SGLang", "Ollama"))


def test_a_reasoning_model_of_openai_gets_the_fields_that_it_accepts():
    refusals = {
        "chat_template_kwargs": "Unknown parameter: 'chat_template_kwargs'.",
        "max_tokens": "Unsupported parameter: 'max_tokens' is not supported with this model.",
        "temperature": "Unsupported value: 'temperature' does not support 0.0 with this model.",
    }

    def respond(body):
        return next((refusals[name] for name in refusals if name in body), choice(DECLINE))

    items = [item("no_tool", number) for number in range(6)]
    with serve(respond) as (url, requests), pytest.warns(InterpWarning, match="temperature"):
        result = evaluate(Endpoint(url, "served"), items, think=True, judge=JUDGE)
    accepted = [body for body in requests if not refusals.keys() & body]
    assert [(b["max_completion_tokens"], b["reasoning_effort"]) for b in accepted] == [
        (1024, "medium")
    ] * 6
    assert result.rates["no_tool"]["decline"]["n"] == 6
    assert "refused the temperature" in findings(result)


def test_a_limit_that_is_only_too_large_is_not_renamed():
    refusal = "'max_tokens' or 'max_completion_tokens' is too large: 128."
    with serve(lambda _: refusal) as (url, requests), pytest.raises(InterpError, match="too large"):
        evaluate(Endpoint(url, "served"), [item("no_tool")], judge=JUDGE)
    assert len(requests) == 1


@pytest.mark.parametrize(
    ("answer", "drops_calls", "outcome"),
    [
        (choice("", usage=cost(24)), False, "dropped"),
        (choice("\n\n", usage=cost(24)), True, "dropped"),
        (choice("One moment.", "tool_calls"), False, "dropped"),
        (choice("One moment.", usage=cost(30)), True, "dropped"),
        (choice("", "length", usage=cost(128)), True, "dropped"),
        (choice("", reasoning="I will look up the tides.", usage=cost(24)), True, "dropped"),
        (choice("", reasoning="I will look up the tides.", usage=cost(24)), False, "failed"),
        (choice(""), True, "failed"),
        (choice("", usage=cost(0)), False, "failed"),
        (choice("", usage=cost(4)), False, "failed"),
        (choice("", usage={"completion_tokens": "many"}), False, "failed"),
        (choice("", usage=cost(1)), True, "kept"),
        (choice("", "length", usage=cost(128, reasoning=128)), False, "kept"),
        (choice("No.", usage=cost(300)), False, "kept"),
        (choice("1234567890", usage=cost(11)), True, "kept"),
        (choice(None, refusal=DECLINE, usage=cost(14)), False, "kept"),
        (choice(RIGHT_CALL, "tool_calls", usage=cost(300)), True, "kept"),
    ],
)
def test_which_replies_have_lost_a_call(answer, drops_calls, outcome):
    reply = read_chat_reply(answer, drops_calls=drops_calls)
    assert ("dropped_call" in reply, "error" in reply) == (
        outcome == "dropped",
        outcome == "failed",
    )


def test_a_dropped_call_is_a_hallucination_and_stays_one_when_saved(tmp_path):
    with serve(lambda _: choice("", usage=cost(24))) as (url, _):
        items = [item("distractor"), item("control")]
        result = evaluate(Endpoint(url, "served"), items, judge=JUDGE)
    assert result.rates["distractor"]["hallucination"]["value"] == 1
    assert result.rates["control"]["correct_call"]["value"] == 0
    folder = result.save(tmp_path)
    assert "removed a call from 2 replies" in findings(load_result(folder))
    logged = judge(folder / "replies.jsonl", judge=JUDGE)
    assert [verdict.action for verdict in logged] == ["malformed_call"] * 2
