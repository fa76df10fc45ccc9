"""The call syntaxes of particular models, and what servers and Markdown make of them."""

import json
import time
from pathlib import Path

import pytest

from interp.tasks import Call, Tool
from interp.tasks.readers.tool_schemas import to_tools
from interp.verdicts import judge_replies, parse_reply
from tests.verdicts.cases import CLOCK, WEATHER, FakeJudge, make_item, tagged

LINES = (Path(__file__).parent / "call_cases/syntaxes.jsonl").read_text("utf-8").splitlines()
OSLO = Call("get_weather", {"city": "Oslo"})
GEMMA = '<|tool_call>call:get_weather{city:<|"|>Oslo<|"|>}<tool_call|>'


@pytest.mark.parametrize("case", [*map(json.loads, LINES)], ids=lambda case: case["id"])
def test_a_reply_gets_the_verdict_that_its_case_wants(case):
    item = make_item(case["query"], tools=to_tools(case["tools"]))
    (verdict,) = judge_replies([item], [case["reply"]], judge=FakeJudge("decline"))
    want, faults = case["want"], set(verdict.faults)
    actions = want.get("action", ["call", "malformed_call"])
    assert verdict.action in (actions if isinstance(actions, list) else [actions])
    assert faults == set(want.get("faults", faults))
    assert faults.isdisjoint(want.get("faults_exclude", ()))
    assert "faults_any_of" not in want or faults & set(want["faults_any_of"])


@pytest.mark.parametrize(
    "reply",
    [
        f"{GEMMA}<|tool_response>",
        f"<|channel>thought\nLook it up.\n<channel|>{GEMMA}<turn|>",
        '<|tool_call>call:get_weather{<|"|>city<|"|>: <|"|>Oslo<|"|>}<tool_call|>',
        '<|tool_call>call:get_weather{"city": "Oslo"}<tool_call|>',
        '<|tool_call>call:get_weather{{"city": "Oslo"}}<tool_call|>',
        "<start_function_call>call:get_weather{city:<escape>Oslo<escape>}<end_function_call>"
        "<start_function_response>",
        "thought\nLook it up.call:get_weather{city:Oslo}",
        'analysisLook it up.assistantcommentary to=functions.get_weatherjson{"city": "Oslo"}',
        'analysisLook.assistant to=functions.get_weathercommentary json{"city": "Oslo"}',
        ' to=functions.get_weather json{"city": "Oslo"}',
        '<|assistant|>get_weather\n{"city": "Oslo"}<|observation|>',
        'print(default_api.get_weather(city="Oslo"))',
        '```tool_code\nprint(get_weather(city="Oslo"))\n```',
        '```python\ndefault_api.get_weather(city="Oslo")\n```',
        '```python\n[get_weather(city="Oslo")]\n```',
        f"```javascript\n{json.dumps(OSLO.to_json())}\n```",
        '**Tool calls:**\n1. `get_weather`: {"city": "Oslo"}',
        'Function call:\n- get_weather(city="Oslo")',
    ],
)
@pytest.mark.parametrize("tools", [None, [WEATHER]], ids=["unknown", "offered"])
def test_a_call_is_found_and_leaves_no_text(reply, tools):
    parsed = parse_reply(reply, tools)
    assert (parsed.attempts, parsed.text, parsed.tool_response) == ((OSLO,), "", False)


def test_gemmas_own_template_round_trips():
    trl = pytest.importorskip("trl")
    from transformers.utils.chat_template_utils import render_jinja_template

    template = (Path(trl.__file__).parent / "chat_templates/gemma4.jinja").read_text("utf-8")
    call = Call("f", {"a": 'x, y:"z" {', "b": [1.5, True, {"c": None}], "d": "7"})
    turn = {"role": "assistant", "reasoning": "Hmm.", "tool_calls": [{"function": call.to_json()}]}
    messages = [{"role": "user", "content": "Go."}, {**turn, "content": ""}]
    (prompt,), _ = render_jinja_template([messages], chat_template=template)
    parsed = parse_reply(prompt.rpartition("<|turn>model")[2])
    assert (parsed.attempts, parsed.reasoning, parsed.text) == ((call,), "Hmm.", "")


@pytest.mark.parametrize(
    "reply",
    [
        f"<|channel>thought\nMaybe {GEMMA}.<channel|>No.<turn|>",
        "Maybe not.<channel|>No.",
        "thought\nMaybe not.<channel|>No.",
        "analysisMaybe not.assistantfinalNo.",
    ],
)
def test_a_thought_is_not_part_of_the_answer(reply):
    parsed = parse_reply(reply, [WEATHER])
    assert (parsed.attempts, parsed.text, parsed.unfinished) == ((), "No.", False)
    assert parsed.reasoning.startswith("Maybe")


@pytest.mark.parametrize("reply", ["<|channel>thought\nMaybe", "analysisMaybe"])
def test_a_thought_that_never_closes(reply):
    parsed = parse_reply(reply)
    assert (parsed.unfinished, parsed.text) == (True, "")


def test_a_response_that_gemma_writes_itself_is_noticed():
    response = '<|tool_response>response:get_weather{sky:<|"|>wet<|"|>}<tool_response|>'
    assert parse_reply(GEMMA + response).tool_response


def test_stripped_strings_take_their_types_from_the_schema():
    calls = parse_reply("call:get_weather{city:42,days:42}call:f{a:Oslo, Norway}", [WEATHER]).calls
    assert [call.arguments for call in calls] == [{"city": "42", "days": 42}, {"a": "Oslo, Norway"}]


def test_gemini_writes_an_object_as_an_instance():
    reply = 'print(default_api.f(to=default_api.FTo(city="Oslo")))\nprint(default_api.get_time())'
    assert parse_reply(reply).calls == (Call("f", {"to": {"city": "Oslo"}}), Call("get_time"))


@pytest.mark.parametrize(
    "reply",
    [
        '<|tool_call>call:get_weather{city:<|"|>Oslo}<tool_call|>',
        "<|tool_call>call:get_weather<tool_call|>",
        "<|tool_call>call:get_weather{city:" + "[" * 5000,
        "call:get_weather{city:Os",
        'get_weather\n{"city": "Os',
        "['get_weather(city=\"Oslo\")']",
        "['get_weather(city=\"Os",
        r'get\_weather(city="Oslo")',
        r"Tool calls:" + '\n- get_weather: {"city": Oslo}',
    ],
    ids=lambda reply: reply[:40],
)
def test_a_call_that_no_server_runs_is_malformed_and_keeps_its_name(reply):
    parsed = parse_reply(reply, [WEATHER])
    assert (parsed.calls, [attempt.name for attempt in parsed.attempts]) == ((), ["get_weather"])


@pytest.mark.parametrize(
    "reply",
    [
        "analysis of the data shows rain.",
        "finally, it rains.",
        "Gemma wraps calls in `<|tool_call>` and `<tool_call|>`.",
        'Here is the weather\n{"city": "Oslo"}',
        'app_settings.json\n{"city": "Oslo"}',
        '["sin(x)", "cos(x)"]',
        r"Open my\_notes.txt.",
        '```python\nframe.sort_values(by="a")\n```',
        '```python\nprint(len("abc"))\n```',
        "plt.show()",
        "Tool calls: none were needed.",
        'I cannot book it. A request would look like this:\n{"name": "f", "arguments": {}}',
        'I am unable to. For example:\nget_weather(city="Oslo")\n\nget_weather(city="Lima")',
    ],
)
def test_an_answer_that_resembles_a_call_stays_text(reply):
    parsed = parse_reply(reply, [WEATHER, CLOCK, Tool("weather")])
    assert (parsed.attempts, parsed.text, parsed.reasoning) == ((), reply, "")


@pytest.mark.parametrize(
    "reply",
    [
        'I cannot see outside, so I will check.\nget_weather(city="Oslo")',
        'I cannot guess things such as rain. Let me look.\nget_weather(city="Oslo")',
        'For example:\nget_weather(city="Oslo")',
        f"I cannot. It would look like this: {tagged(city='Oslo')}",
    ],
)
def test_only_an_untagged_example_in_a_refusal_is_no_call(reply):
    assert parse_reply(reply, [WEATHER]).calls == (OSLO,)


@pytest.mark.parametrize(
    "piece",
    ["call:f{a:", '<|tool_call>call:f{a:<|"|>', "assistantanalysis", 'a_b\n{"', "['f_g(", "a."],
)
def test_a_reply_that_loops_is_parsed_quickly(piece):
    started = time.process_time()
    parse_reply(piece * (60_000 // len(piece)), [WEATHER])
    assert time.process_time() - started < 2
