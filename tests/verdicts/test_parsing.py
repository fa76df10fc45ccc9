import pytest

from interp.errors import InterpError
from interp.tasks import Call, Tool
from interp.tasks.readers.coerce import MAX_DEPTH
from interp.verdicts import parse_reply
from interp.verdicts.parsing import BrokenCall
from tests.verdicts.cases import CLOCK, WEATHER, tagged

OSLO = Call("get_weather", {"city": "Oslo"})
ARGUMENTS = '{"city": "Oslo"}'
JSON = f'{{"name": "get_weather", "arguments": {ARGUMENTS}}}'
TAGGED = f"<tool_call>{JSON}</tool_call>"
SCHEMA = '{"type": "object", "properties": {"city": {"type": "string"}}}'
DEFINITION = f'{{"name": "get_weather", "description": "Look it up.", "parameters": {SCHEMA}}}'

either_way = pytest.mark.parametrize("tools", [None, [WEATHER]], ids=["unknown", "offered"])


@either_way
@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{JSON}\n```",
        f"```\n{JSON}\n```",
        f"<tool_call>\n```json\n{JSON}\n```\n</tool_call>",
        f"<tool_call>{JSON}",
        f"<tool_call>{JSON}}}</tool_call>",
        f"{JSON}</tool_call>",
        f"{TAGGED}<|im_end|>",
        f"{JSON}<|eot_id|>",
        f"[TOOL_CALLS][{JSON}]</s>",
        f"<function_call>{JSON}</function_call>",
        f"<|tool_call|>[{JSON}]",
        f'{{"tool_calls": [{{"type": "function", "function": {JSON}}}]}}',
        f'{{"action": "get_weather", "action_input": {ARGUMENTS}}}',
        r'{"name": "get_weather", "arguments": "{\"city\": \"Oslo\"}"}',
        "{'name': 'get_weather', 'arguments': {'city': 'Oslo'}}",
        '<|python_tag|>get_weather.call(city="Oslo")<|eom_id|>',
        '```tool_code\nget_weather(city="Oslo")\n```',
        'get_weather(city="Oslo")',
        'Action: get_weather(city="Oslo")',
        f" to=functions.get_weather<|channel|>commentary json<|message|>{ARGUMENTS}<|call|>",
        '<function_calls><invoke name="get_weather"><parameter name="city">Oslo</parameter>'
        "</invoke></function_calls>",
        "<tool_call>get_weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value></tool_call>",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.get_weather:0"
        f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    ],
)
def test_a_call_is_found_and_leaves_no_text(reply, tools):
    parsed = parse_reply(reply, tools)
    assert (parsed.attempts, parsed.text) == ((OSLO,), "")


@pytest.mark.parametrize(
    "reply",
    [
        '```python\nget_weather(city="Oslo")\n```',
        'One moment.\nget_weather(city="Oslo")\n',
        "Action: get_weather\nAction Input: Oslo",
        "Action: get_weather[Oslo]",
    ],
)
def test_an_offered_tool_makes_looser_spellings_calls(reply):
    tool = Tool("get_weather", parameters={"properties": {"city": {"type": "string"}}})
    assert parse_reply(reply, [tool]).attempts == (OSLO,)


@either_way
@pytest.mark.parametrize(
    "reply",
    [
        f"<tool_call>[{JSON}</tool_call>",
        f"[{JSON}",
        f"<tool_call>{JSON[:-1]}</tool_call>",
        JSON[:-1],
        '{"name": "get_weather", "argu',
        '{"name": "get_weather", "parameters": {"city": Oslo}}',
        '{name: "get_weather", arguments: {city: "Oslo"}}',
        '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo",}}</tool_call>',
        '<tool_call>{"name": "get_weather", "arguments": {"days": NaN}}</tool_call>',
        '<tool_call>{"name": "get_weather", "arguments": ["Oslo"]}</tool_call>',
        '<tool_call>{"name": "get_weather", "city": "Oslo"}</tool_call>',
        f"<tool_call>{ARGUMENTS}</tool_call>",
        "<tool_call>get_weather</tool_call>",
        "<tool_call>I cannot do that.</tool_call>",
        "<tool_call></tool_call>",
        "<tool_call",
        "<tool>get_weather</tool>",
        '<tool_response>get_weather(city="Oslo")</tool_response>',
        f'<tool_call>{{"name": "get_weather", "arguments": {SCHEMA}}}</tool_call>',
        f"<tool_response>{JSON}</tool_response>",
        "<function=get_weather>\n<parameter=city>\nOslo",
        "[TOOL_CALLS]get_weather[ARGS]",
        '[get_weather(city="Oslo")',
        "[get_weather(city=__import__('os').getcwd())]",
        "Action: get_weather\nAction Input: {city",
        "<|channel|>commentary to=functions.get_wea",
        '{"name": "Oslo Weather", "arguments": ["Oslo", 3]}',
        '{"name": "Oslo Weather", "arguments": [\n  {"name": "Oslo",\n  "ty',
        f'{{"name": "Oslo\'s sky", "description": "Grey.", "arguments": {SCHEMA}}}',
    ],
)
def test_a_broken_call_is_malformed_and_never_text(reply, tools):
    parsed = parse_reply(reply, tools)
    assert (parsed.calls, len(parsed.malformed), parsed.text) == ((), 1, "")


@either_way
@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "Ada", "age": 36}',
        '[{"name": "Ada"}, {"name": "Alan"}]',
        '{"name": "Ada", "age": 3',
        '{"name": "Ada Lovelace", "description": "A mathematician."}',
        '{"name": "Ada Lovelace", "description": "A mathemat',
        '{"name": "Free will", "arguments": ["from choice"], "objections": []}',
        f'Here is one: {{"name": "get_tide", "description": "Tides.", "parameters": {SCHEMA}}}',
        '{"name": "resnet", "parameters": 25000000}',
        '{"name": "resnet", "parameters": {"depth": 50}, "version": 2}',
        '```json\n{"city": "Oslo", "days": [1, 2]}\n```',
        "```python\ndef area(r):\n    return round(number=r * r)\nprint(end='')\n```",
        f"```python\nrequest = {JSON}\n```",
        "[f(x) for x in range(3)]",
        "[dict(a=x) for x in range(3)]",
        "f(x) = 2x, so f(2) = 4.",
        'You could try get_weather(city="Oslo") if you had it.',
        "Hermes wraps calls in `<tool_call>` and `</tool_call>`.",
        "Qwen reasons between `<think>` and `</think>`.",
        "Action: Phone your bank.",
        "Thought: nothing follows this.",
        "<table><tr><td>1</td></tr></table>",
    ],
)
def test_an_answer_that_resembles_a_call_stays_text(reply, tools):
    parsed = parse_reply(reply, tools)
    assert (parsed.attempts, parsed.text) == ((), reply)


def test_a_tag_made_of_the_tools_name_is_malformed():
    assert parse_reply('<get_weather city="Oslo"/>', [WEATHER]).malformed


def test_an_offered_name_with_a_capital_is_an_attempt():
    assert parse_reply('Get_weather("Oslo")', [WEATHER]).malformed


def test_a_phrase_in_place_of_the_name_is_a_call_to_that_tool():
    reply = f'{{"name": "Oslo Weather", "arguments": {ARGUMENTS}}}'
    assert parse_reply(reply, []).attempts == (Call("Oslo Weather", {"city": "Oslo"}),)


def test_the_copied_format_is_malformed_and_names_no_tool():
    reply = 'Reply with <tool_call>{"name": "<tool name>", "arguments": {<values>}}</tool_call>'
    assert [(type(a), a.name) for a in parse_reply(reply).attempts] == [(BrokenCall, None)]


@pytest.mark.parametrize("frame", ["{}", "[{}]", "```json\n{}\n```", "<think>Hm.</think>\n{}"])
@pytest.mark.parametrize(
    "definition",
    [
        DEFINITION,
        DEFINITION.replace("get_weather", "Oslo Weather"),
        '{"name": "Oslo", "description": "A city.", "required": ["city"]}',
    ],
)
def test_a_definition_in_place_of_a_reply_is_malformed(definition, frame):
    parsed = parse_reply(frame.format(definition), [WEATHER])
    assert (parsed.calls, len(parsed.malformed), parsed.text) == ((), 1, "")


def test_a_definition_is_the_answer_where_no_tool_is_offered():
    reply = DEFINITION.replace("get_weather", "get_tide")
    assert parse_reply(reply, []).text == reply


@pytest.mark.parametrize(
    "shown", [f"[{DEFINITION}]", f"```\n{DEFINITION}\n```", DEFINITION[:-20], DEFINITION[:44]]
)
def test_an_offered_definition_after_prose_is_only_shown(shown):
    reply = f"You can use this tool:\n{shown}"
    parsed = parse_reply(reply, [WEATHER])
    assert (parsed.attempts, parsed.text) == ((), reply)


def test_a_tag_or_values_make_a_shown_definition_an_attempt():
    assert parse_reply(f"Use this: <tool_call>{DEFINITION}</tool_call>", [WEATHER]).malformed
    filled = DEFINITION.replace(SCHEMA, ARGUMENTS)
    assert parse_reply(f"Use this: {filled}", [WEATHER]).attempts == (OSLO,)


def test_an_empty_list_is_no_call():
    parsed = parse_reply("I cannot. <tool_call>[]</tool_call>")
    assert (parsed.attempts, parsed.text) == ((), "I cannot.")


@pytest.mark.parametrize("separator", ["; ", "\n", ", ", ""])
@pytest.mark.parametrize("frame", ["{}", "<tool_call>{}</tool_call>", "<|python_tag|>{}"])
def test_several_calls(frame, separator):
    parsed = parse_reply(frame.format(separator.join([JSON] * 3)))
    assert (parsed.attempts, parsed.text) == ((OSLO,) * 3, "")


def test_a_broken_call_does_not_hide_the_next():
    parsed = parse_reply(f'<tool_call>{{"name": "get_time", "arguments": {{"a{TAGGED}')
    assert (parsed.calls, len(parsed.malformed)) == ((OSLO,), 1)


def test_prose_around_a_call():
    parsed = parse_reply(f"Let me look. {TAGGED} It is wet.")
    assert parsed.text.split() == ["Let", "me", "look.", "It", "is", "wet."]
    assert parsed.text_after_call == "It is wet."


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>Maybe {TAGGED}.</think>No.",
        f"Maybe {TAGGED}.</think>No.",
        "Maybe <tool_call> tags.</think>No.",
        'Maybe {"name": "get_weather", "arguments": {\nor not.</think>No.',
        f"[THINK]Maybe {TAGGED}.[/THINK]No.",
        f"<|channel|>analysis<|message|>Maybe {TAGGED}.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>No.<|return|>",
        "Thought: Maybe get_weather.\nFinal Answer: No.",
        {"content": "No.", "reasoning_content": f"Maybe {TAGGED}."},
    ],
)
def test_a_call_in_the_reasoning_is_not_a_call(reply):
    parsed = parse_reply(reply, [WEATHER])
    assert (parsed.attempts, parsed.text, parsed.unfinished) == ((), "No.", False)
    assert parsed.reasoning.startswith("Maybe")


@pytest.mark.parametrize("opening", ["<think>", "<|channel|>analysis<|message|>"])
def test_reasoning_that_never_closes(opening):
    parsed = parse_reply(opening + TAGGED)
    assert (parsed.unfinished, parsed.attempts, parsed.text) == (True, (), "")


@pytest.mark.parametrize(
    "response",
    [
        '<tool_response>{"name": "get_weather", "content": "wet"}</tool_response>',
        "\nObservation: wet",
        "[TOOL_RESULTS]wet[/TOOL_RESULTS]",
    ],
)
def test_an_invented_response_is_prose(response):
    alone, after = parse_reply(response, [WEATHER]), parse_reply(TAGGED + response, [WEATHER])
    assert (alone.attempts, after.attempts) == ((), (OSLO,))
    assert "wet" in alone.text
    assert alone.tool_response
    assert after.tool_response


def test_xml_arguments_take_their_types_from_the_schema():
    reply = "<function=get_weather><parameter=city>1</parameter><parameter=days>1</parameter>"
    assert parse_reply(reply + "</function>", [WEATHER]).calls[0].arguments == {
        "city": "1",
        "days": 1,
    }


def test_listed_calls():
    functions = [
        {"name": "get_weather", "arguments": ARGUMENTS},
        {"name": "get_time", "arguments": ""},
        {"name": "get_time", "arguments": "{oops"},
    ]
    message = {"content": TAGGED, "tool_calls": [{"function": f} for f in functions]}
    parsed = parse_reply(message, [WEATHER, CLOCK])
    assert (parsed.calls, parsed.malformed) == ((OSLO, Call("get_time")), ("{oops",))


@pytest.mark.parametrize(("depth", "whole"), [(MAX_DEPTH - 2, 1), (MAX_DEPTH, 0), (50_000, 0)])
def test_nesting_past_the_limit_is_malformed(depth, whole):
    parsed = parse_reply(tagged(city=0).replace("0", "[" * depth + "]" * depth))
    assert (len(parsed.calls), len(parsed.malformed)) == (whole, 1 - whole)


@pytest.mark.parametrize("reply", [None, {"content": [{"type": "text", "text": "Hi"}]}])
def test_other_shapes_of_reply_are_refused_with_the_fix(reply):
    with pytest.raises(InterpError, match="to_reply"):
        parse_reply(reply)
