"""Generated calls survive every format, and no damage turns one into prose or a crash."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interp.tasks import Call, Tool
from interp.verdicts import judge_replies, parse_reply
from tests.verdicts.cases import FakeJudge, make_item


def as_object(call, key="arguments"):
    return json.dumps({"name": call.name, key: call.arguments})


def as_python(call):
    return f"{call.name}({', '.join(f'{k}={v!r}' for k, v in call.arguments.items())})"


def as_xml(call):
    written = {k: v if isinstance(v, str) else json.dumps(v) for k, v in call.arguments.items()}
    parameters = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in written.items())
    return f"<tool_call>\n<function={call.name}>\n{parameters}</function>\n</tool_call>"


def as_dsml(block, gap):
    def tag(name, attributes, body):
        return f"<｜DSML｜{gap}{name}{attributes}>{body}</｜DSML｜{gap}{name}>\n"

    def parameter(key, value):
        is_text = isinstance(value, str)
        body = f"\n{value}\n" if is_text else json.dumps(value)
        return tag("parameter", f' name="{key}" string="{json.dumps(is_text)}"', body)

    def invoke(call):
        parameters = "".join(parameter(*pair) for pair in call.arguments.items())
        return tag("invoke", f' name="{call.name}"', f"\n{parameters}")

    return lambda calls: tag(block, "", "\n" + "".join(map(invoke, calls)))


def as_gemma(value, quote):
    if isinstance(value, dict):
        return "{" + ",".join(f"{k}:{as_gemma(v, quote)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(as_gemma(member, quote) for member in value) + "]"
    return quote + value + quote if isinstance(value, str) else json.dumps(value)


def gemma(opening, quote, closing):
    return lambda calls: "".join(
        f"{opening}call:{c.name}{as_gemma(c.arguments, quote)}{closing}" for c in calls
    )


def each(template, separator="", before="", after=""):
    def write(calls):
        parts = (template.format(name=c.name, json=json.dumps(c.arguments)) for c in calls)
        return before + separator.join(parts) + after

    return write


DEEPSEEK = {
    "before": "<｜tool▁calls▁begin｜>",
    "after": "<｜tool▁calls▁end｜><｜end▁of▁sentence｜>",
}
FORMATS = {
    "hermes": lambda calls: "\n".join(f"<tool_call>\n{as_object(c)}\n</tool_call>" for c in calls),
    "hermes_list": lambda calls: f"<tool_call>[{', '.join(map(as_object, calls))}]</tool_call>",
    "single_quotes": lambda calls: f"<tool_call>{[call.to_json() for call in calls]}</tool_call>",
    "llama": lambda calls: "; ".join(as_object(call, "parameters") for call in calls),
    "python_tag": lambda calls: "<|python_tag|>" + "\n".join(map(as_object, calls)),
    "function_tag": each("<function={name}>{json}</function>"),
    "mistral": lambda calls: f"[TOOL_CALLS] [{', '.join(map(as_object, calls))}]",
    "mistral_args": each("[TOOL_CALLS]{name}[ARGS]{json}"),
    "qwen_coder": lambda calls: "\n".join(map(as_xml, calls)),
    "deepseek_r1": each(
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n{json}\n```<｜tool▁call▁end｜>",
        "\n",
        **DEEPSEEK,
    ),
    "deepseek_v3": each(
        "<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>{json}<｜tool▁call▁end｜>", **DEEPSEEK
    ),
    "deepseek_v4": as_dsml("tool_calls", ""),
    "deepseek_v4_1": as_dsml("calls", " "),
    "harmony": each(
        "<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{json}<|call|>",
        "<|start|>assistant",
    ),
    "python": lambda calls: f"[{', '.join(map(as_python, calls))}]",
    "gemma_4": gemma("<|tool_call>", '<|"|>', "<tool_call|>"),
    "function_gemma": gemma("<start_function_call>", "<escape>", "<end_function_call>"),
    "stripped_harmony": each("commentary to=functions.{name} json{json}", "assistant"),
    "react": each("Action: {name}\nAction Input: {json}", "\n"),
}
MARKERS = [
    *("</tool_call>", "<tool_call>", "</think>", "<think>", "</function>", "<|call|>", "```"),
    *("[TOOL_CALLS]", "\nAction: ", "<tool_response>", "<|channel|>", *"{}[]()\"'\\\n;"),
]

texts = st.lists(st.sampled_from(MARKERS) | st.text(max_size=4), max_size=3).map("".join)
keys = st.sampled_from(["city", "name", "arguments", "type", "x1", "größe"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=4,
)
names = st.sampled_from(["get_weather", "math.hypot", "list-files", "GetUser2", "f"])
calls = st.builds(Call, names, st.dictionaries(keys, values, max_size=3))
every_format = pytest.mark.parametrize("form", FORMATS)


def tool_for(call):
    strings = {k: {"type": "string"} for k, v in call.arguments.items() if isinstance(v, str)}
    return Tool(call.name, parameters={"properties": strings})


@every_format
@settings(max_examples=30)
@given(st.lists(calls, min_size=1, max_size=3, unique_by=lambda call: call.name), st.booleans())
def test_calls_round_trip(form, written, reason):
    # Only XML needs the tools, to tell the string "1" from the number.
    tools = [tool_for(call) for call in written] if form == "qwen_coder" else None
    parsed = parse_reply("<think>Hmm.</think>\n" * reason + FORMATS[form](written), tools)
    assert parsed.attempts == tuple(written)
    assert (parsed.reasoning, parsed.text) == ("Hmm." * reason, "")


@every_format
@pytest.mark.parametrize("offered", [True, False])
def test_a_call_cut_anywhere_after_its_name_is_an_attempt(form, offered):
    call = Call("get_weather", {"city": "Oslo", "days": [1, {"to": 2}]})
    reply = FORMATS[form]([call])
    first = reply.index(call.name) + len(call.name) + 1
    for end in range(first, len(reply)):
        parsed = parse_reply(reply[:end], [tool_for(call)] * offered)
        assert parsed.attempts, reply[:end]
        assert parsed.calls in ((), (call,)), reply[:end]


@every_format
def test_losing_any_mark_of_the_arguments_leaves_an_attempt(form):
    call = Call("get_weather", {"city": "Oslo", "days": [1, {"to": 2}]})
    reply = FORMATS[form]([call])
    for at in range(reply.index("city"), len(reply)):
        damaged = reply[:at] + reply[at + 1 :]
        assert parse_reply(damaged, [tool_for(call)]).attempts, damaged


@settings(max_examples=200)
@given(st.sampled_from(list(FORMATS)), calls, texts, st.data())
def test_any_damage_gives_a_consistent_verdict(form, call, insert, data):
    reply = FORMATS[form]([call])
    start = data.draw(st.integers(0, len(reply)))
    damaged = reply[:start] + insert + reply[start + data.draw(st.integers(0, 5)) :]
    item = make_item(tools=(tool_for(call),))
    (verdict,) = judge_replies([item], [damaged], judge=FakeJudge())
    attempts = parse_reply(damaged, item.tools).attempts
    assert len(verdict.call_faults) == len(attempts)
    assert not attempts or verdict.action in ("call", "malformed_call", "truncated")
    json.dumps(verdict.to_json(), allow_nan=False)
