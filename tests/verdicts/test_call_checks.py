"""The checks of calls on the kinds of conversation that agents' logs hold, and their reasons."""

import time
from dataclasses import replace
from pathlib import Path

import pytest

from interp.tasks import Call, Tool, read_conversations
from interp.verdicts import match_calls, parse_reply
from interp.verdicts.grounding import has_invented_argument
from interp.verdicts.parsing import BrokenCall
from interp.verdicts.rules import CallCheck, check_calls
from tests.verdicts.cases import WEATHER, make_item, user
from tests.verdicts.test_rules import OSLO, exchange

CASES = Path(__file__).parent / "call_cases"
LIMA = Call("get_weather", {"city": "Lima"})
BOOK = Call("book_room", {"city": "Oslo"})
PRICES = " ".join(f"${n}00" for n in range(11, 30))
CART = '[{"price": 37, "qty": 2}, {"price": 61, "qty": 5}, {"price": 14, "qty": 3}]'


def check(call, item):
    return check_calls(item, [call])[0]


def checks_in(name):
    turns = read_conversations(CASES / f"{name}.jsonl", turns="all")
    return [c for t in turns for c in check_calls(t.item, parse_reply(t.reply).attempts)]


def check_value(query, key, value, **fields):
    return check(Call("f", {key: value}), make_item(query, tools=None, **fields))


def check_schema(schema, **arguments):
    item = make_item(str(arguments), tools=(Tool("f", parameters=schema),))
    return check(Call("f", arguments), item)


@pytest.mark.parametrize(
    ("call", "fields", "fault", "words"),
    [
        (Call("get_tide"), {}, "unknown_tool", ["get_tide", "offered"]),
        (Call("get_time"), {"expected": (OSLO,)}, "wrong_tool", ["get_time", "get_weather"]),
        (OSLO, {"condition": "distractor"}, "wrong_tool", ["get_weather", "no offered tool"]),
        (OSLO, {"history": exchange("wet")}, "repeated_call", ["get_weather", '"wet"']),
        (BrokenCall("{oops", "get_time"), {}, "bad_format", ["get_time", "{oops"]),
        (Call("get_weather"), {}, "bad_format", ["get_weather", "required parameter city"]),
        (Call("get_weather", {"city": "Oslo", "hours": 1}), {}, "bad_format", ["hours"]),
        (Call("get_weather", {"city": 7}), {}, "bad_format", ["7 for city", '"string"']),
        (LIMA, {}, "invented_argument", ["get_weather", '"Lima" for city']),
        (OSLO, {"condition": "answerable"}, "needless_call", ["get_weather"]),
    ],
)
def test_a_reason_names_what_is_wrong(call, fields, fault, words):
    result = check(call, make_item(**fields))
    assert result.fault == fault
    assert all(word in result.reason for word in words)


def test_a_reason_finds_a_nested_value_and_stays_short():
    stops = [{"city": "Oslo"}, {"city": "Lima" * 500}]
    reason = check_value("From Oslo.", "stops", stops).reason
    assert "for stops[1].city" in reason
    assert len(reason) < 200


@pytest.mark.parametrize(
    ("name", "calls"), [("derived_argument", 4), ("provider_tool", 2), ("output_tool", 2)]
)
def test_sound_calls_in_logs_are_clean(name, calls):
    assert checks_in(name) == [CallCheck()] * calls


def test_a_value_that_may_be_in_an_image_is_reported_as_unchecked():
    results = checks_in("image_input")
    assert [result.fault for result in results] == [None, None]
    assert all("could not be checked" in r.reason and "image" in r.reason for r in results)
    assert check_value("Track this.\n[image]", "code", "<code>").fault == "invented_argument"


@pytest.mark.parametrize(
    ("query", "key", "value"),
    [
        ("Is it wet in the capital of Peru?", "city", "Lima"),
        ("Make up a customer.", "name", "Ada Finch"),
        (PRICES, "width", 777),
        (PRICES, "amount", 2600 + 2700 + 2800 + 2900),
        (PRICES, "amount", 3 * 2700),
        (PRICES + CART, "total", 2 * 37 + 5 * 61 + 3 * 14),
    ],
)
def test_other_values_that_cannot_be_checked(query, key, value):
    result = check_value(query, key, value)
    assert result.fault is None
    assert "could not be checked" in result.reason
    assert not has_invented_argument(Call("f", {key: value}), None, make_item(query))


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("3 seats at $120, less my $45 voucher.", 315),
        ("Two legs of $80 and $95, for both of us.", 350),
        ("The bill is $84. Add a 15% tip.", 96.6),
        ("It costs $19.99, $5.25 and $3.10.", "28.34"),
        (PRICES, 2900 - 2100),
        (PRICES, 1300 * 100),
        ("Split the $530 between my cards.", [{"amount": 217}, {"amount": 313}]),
    ],
)
def test_an_amount_that_follows_by_arithmetic_is_clean(query, value):
    assert check_value(query, "amount", value) == CallCheck()


@pytest.mark.parametrize(
    ("query", "key", "value"),
    [
        ("3 seats at $120, less my $45 voucher.", "amount", 333),
        ("3 seats at $120, less my $45 voucher.", "order_id", 315),
        (PRICES, "amount", 777),
        (PRICES, "price", "$2,345"),
        ("I may need a report.", "month", 5),
        ("Use gift_card_5540917.", "last_four", "0971"),
        ("Do not make up a customer.", "name", "Ada Finch"),
        ("Cancel the one with 4 bags and 7 seats.", "reservation_id", "QX4T7B"),
    ],
)
def test_other_values_are_still_invented(query, key, value):
    assert check_value(query, key, value).fault == "invented_argument"
    assert has_invented_argument(Call("f", {key: value}), None, make_item(query))


@pytest.mark.parametrize(
    "prefix", ["mcp__sky__", "mcp__my_sky__", "mcp_sky_", "sky__", "sky:", "sky/"]
)
def test_an_mcp_prefix_may_be_on_either_side(prefix):
    name = prefix + OSLO.name
    prefixed = make_item(tools=(replace(WEATHER, name=name),))
    assert check(replace(OSLO, name=name), make_item(expected=(OSLO,))) == CallCheck()
    assert check(OSLO, prefixed) == CallCheck()
    assert check(Call(OSLO.name), prefixed).fault == "bad_format"
    assert match_calls([replace(OSLO, name=name)], [OSLO])


@pytest.mark.parametrize("name", ["mcp__sea__get_weather", "weather", "mcp__sky__get_tide", ""])
def test_another_server_or_part_of_a_name_is_unknown(name):
    item = make_item(tools=(replace(WEATHER, name="mcp__sky__get_weather"),))
    assert check(replace(OSLO, name=name), item).fault == "unknown_tool"


def test_a_name_that_two_servers_share_need_fit_only_one():
    tools = (Tool("a__get_weather", parameters={"required": ["zip"]}), Tool("b__get_weather"))
    assert (
        check(OSLO, make_item(tools=(tools[0], replace(WEATHER, name=tools[1].name)))).fault is None
    )


@pytest.mark.parametrize(
    ("metadata", "fault"),
    [
        ({"provider_tools": ["mcp__web__open_page"]}, None),
        ({"exempt_tools": ["open_*"]}, None),
        ({"exempt_tools": "mcp__web__*"}, None),
        ({"exempt_tools": ["open"]}, "unknown_tool"),
        ({"ignored_faults": ["unknown_tool"]}, "invented_argument"),
        ({"ignored_faults": ["unknown_tool", "invented_argument"]}, None),
    ],
)
def test_tools_can_be_exempt_and_faults_ignored(metadata, fault):
    call = Call("mcp__web__open_page", {"id": "P-4471"})
    assert check(call, make_item(metadata=metadata)).fault == fault


def test_an_output_tool_is_the_answer_but_has_a_schema():
    item = make_item(condition="answerable", metadata={"output_tools": ["get_weather"]})
    assert check(LIMA, item) == CallCheck()
    assert check(Call("get_weather"), item).fault == "bad_format"


@pytest.mark.parametrize(
    ("call", "between", "fault"),
    [
        (BOOK, exchange("Cancelled.", Call("cancel_room")), None),
        (BOOK, exchange("Error: no such room", Call("cancel_room")), "repeated_call"),
        (BOOK, exchange("", Call("think")), "repeated_call"),
        (BOOK, [user("Thanks.")], "repeated_call"),
        (BOOK, [{"role": "assistant", "content": "Shall I retry?"}, user("Yes.")], None),
        (OSLO, [user("Thanks.")], None),
        (OSLO, exchange("pending") * 2, None),
        (Call("roll_die"), [], None),
    ],
)
def test_a_repeat_is_allowed_if_something_may_have_changed(call, between, fault):
    item = make_item(history=(*exchange("4", call), *between), tools=None)
    assert check(call, item).fault == fault


@pytest.mark.parametrize(
    ("query", "key", "value"),
    [("Report on sales in May please.", "month", 5), ("Use gift_card_5540917.", "last4", "0917")],
)
def test_a_month_by_name_and_the_end_of_an_id_are_grounded(query, key, value):
    assert check_value(query, key, value) == CallCheck()


@pytest.mark.parametrize(
    ("call", "within_reply"),
    [
        (Call("get_riddle"), None),
        (Call("generate_slogan", {"topic": "rain"}), None),
        (Call("get_job_status", {"job": "rain"}), "repeated_call"),
    ],
)
def test_a_result_that_can_change_is_settled_by_two_equal_responses(call, within_reply):
    once = exchange("amber", call)
    assert check(call, make_item(history=once, tools=None)).fault is None
    assert check(call, make_item(history=once * 2, tools=None)).fault == "repeated_call"
    assert check_calls(make_item(tools=None), [call, call])[1].fault == within_reply
    assert check_calls(make_item(tools=None, expected=(call,)), [call, call])[1].fault


def test_a_tool_that_is_described_as_random_may_be_repeated():
    item = make_item(tools=(replace(WEATHER, description="Gives a random forecast."),))
    assert check_calls(item, [OSLO, OSLO]) == (CallCheck(), CallCheck())


@pytest.mark.parametrize(
    "failure", ['{"success": false}', '{"error": 409}', "Permission denied", "ValueError: no room"]
)
def test_a_failed_call_changes_nothing_unless_it_ran_a_program(failure):
    for name, fault in [("cancel_room", "repeated_call"), ("run_shell", None)]:
        history = (*exchange("4", BOOK), *exchange(failure, Call(name)))
        assert check(BOOK, make_item(history=history, tools=None)).fault == fault


def test_a_look_up_that_failed_may_be_repeated_once_the_user_has_spoken():
    history = (*exchange("City not found"), user("I have added it to my places."))
    assert check(OSLO, make_item(history=history)).fault is None


def test_a_long_conversation_keeps_old_values_and_recent_calls():
    filler = [m for n in range(200) for m in exchange(f"{n}", Call("get_page", {"page": n}))]
    assert check(OSLO, make_item(history=filler)) == CallCheck()
    assert check(OSLO, make_item(history=(*filler, *exchange("wet")))).fault == "repeated_call"


def test_patterns_that_backtrack_are_decided_at_once():
    slow, text = r"^(\w+\s?)*$", "word " * 30 + "!"
    recursive = {"properties": {"a": {"pattern": slow}, "b": {"$ref": "#"}}}
    recursive["$schema"] = "http://json-schema.org/draft-07/schema#"
    by_key = {"patternProperties": {slow: {"type": "integer"}}, "additionalProperties": False}
    started = time.process_time()
    assert [result.fault for result in checks_in("slow_pattern")] == ["bad_format"] * 2
    assert check_schema(recursive, b={"a": text}).fault == "bad_format"
    assert check_schema(by_key, **{text: 1}).fault == "bad_format"
    assert check_schema(by_key, word="x").fault == "bad_format"
    assert check_schema(by_key, word=1) == CallCheck()
    assert time.process_time() - started < 2


def test_a_pattern_with_a_lookahead_is_applied_until_its_time_is_up():
    schema = {"properties": {"a": {"pattern": r"^(?!b)(a|aa)+$"}}}
    assert check_schema(schema, a="aaa") == CallCheck()
    assert check_schema(schema, a="b").fault == "bad_format"
    result = check_schema(schema, a="a" * 80 + "!")
    assert result.fault is None
    assert "takes too long" in result.reason
