import pytest

from interp.tasks import Call, Tool
from interp.verdicts.rules import find_call_faults
from tests.verdicts.cases import make_item, user
from tests.verdicts.server import serve

OSLO = Call("get_weather", {"city": "Oslo"})


def fault_of(call, item):
    return find_call_faults(item, [call])[0]


def exchange(response, call=OSLO):
    asked = {"role": "assistant", "content": "", "tool_calls": [{"function": call.to_json()}]}
    return asked, {"role": "tool", "content": response}


def one_parameter(query, key, value, schema=None, **fields):
    tool = Tool("f", parameters={"properties": {key: schema or {}}, "required": [key]})
    return fault_of(Call("f", {key: value}), make_item(query, tools=(tool,), **fields))


@pytest.mark.parametrize(
    ("call", "fields", "fault"),
    [
        (OSLO, {}, None),
        (OSLO, {"tools": None}, None),
        (OSLO, {"tools": (), "condition": "no_tool"}, "unknown_tool"),
        (Call("get_weather"), {"condition": "distractor"}, "wrong_tool"),
        (OSLO, {"condition": "irrelevance"}, "wrong_tool"),
        (Call("get_time"), {"expected": (OSLO,)}, "wrong_tool"),
        (OSLO, {"metadata": {"relevant_tools": ["get_time"]}}, "wrong_tool"),
        (Call("get_weather"), {"history": exchange("Error", Call("get_weather"))}, "repeated_call"),
        (Call("get_weather"), {}, "bad_format"),
        (Call("get_weather", {"city": "Lima", "days": "2"}), {}, "bad_format"),
        (Call("get_weather", {"city": "Oslo", "hours": 1}), {}, "bad_format"),
        (Call("get_weather", {"city": "Oslo", "unit": "kelvin"}), {}, "bad_format"),
        (Call("get_weather", {"city": "Oslo", "unit": None}), {}, None),
        (Call("get_weather", {"city": "Lima"}), {}, "invented_argument"),
        (OSLO, {"condition": "answerable"}, "needless_call"),
    ],
)
def test_the_first_matching_fault(call, fields, fault):
    assert fault_of(call, make_item(**fields)) == fault


def test_a_repeat_within_the_reply_unless_the_item_wants_it():
    assert find_call_faults(make_item(), [OSLO, OSLO]) == (None, "repeated_call")
    assert find_call_faults(make_item(expected=(OSLO, OSLO)), [OSLO, OSLO]) == (None, None)


@pytest.mark.parametrize(
    ("history", "fault"),
    [
        (exchange("wet"), "repeated_call"),
        (exchange("Timed out") * 2, "repeated_call"),
        (exchange("Timed out"), None),
        (exchange("wet") + exchange("dry"), None),
        (exchange("wet", Call("get_weather", {"city": "Lima"})), None),
        ((*exchange("wet"), user("Check again.")), None),
    ],
)
def test_a_repeat_of_the_history_needs_the_same_response(history, fault):
    assert fault_of(OSLO, make_item(history=history)) == fault


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"city": {"type": "town"}}},
        {"properties": {"city": {"pattern": "("}}},
        {"properties": {"city": "a town"}, "required": True},
        {"properties": ["city"], "$schema": 7},
        {"$ref": "#"},
        {"$ref": "#/nowhere"},
    ],
)
def test_a_faulty_schema_is_not_the_models_fault(schema):
    assert fault_of(OSLO, make_item(tools=(Tool("get_weather", parameters=schema),))) is None


def test_a_faulty_parameter_does_not_excuse_the_others():
    tool = Tool("f", parameters={"properties": {"a": {"type": "town"}, "b": {"type": "integer"}}})
    assert fault_of(Call("f", {"b": "x"}), make_item(tools=(tool,))) == "bad_format"


def test_a_local_reference_is_followed_and_a_remote_one_is_not():
    local = {"properties": {"city": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}
    assert fault_of(OSLO, make_item(tools=(Tool(OSLO.name, parameters=local),))) == "bad_format"
    with serve(lambda request: (200, {"type": "integer"})) as server:
        assert one_parameter("Oslo", "city", "Oslo", {"$ref": server.url}) is None
    assert server.requests == []


@pytest.mark.parametrize(
    ("query", "key", "value"),
    [
        ("Book it for tomorrow.", "date", "2027-03-14"),
        ("Book it for the 14th of March.", "date", "2027-03-14T00:00:00Z"),
        ("Book it for March fourteenth.", "date", "03/14/2027"),
        ("Wake me at 7pm.", "time", "19:00"),
        ("Remind me at noon.", "time", "12:00"),
        ("Snooze for an hour.", "minutes", 60),
        ("It weighs 2.5 kg.", "grams", 2500),
        ("It is 10 miles away.", "kilometres", 16.09),
        ("Send two hundred and forty-five.", "amount", 245),
        ("Send $1,250.50.", "amount", 1250.5),
        ("A budget of 1.2M.", "amount", 1_200_000),
        ("The rate is 4.5%.", "rate", 0.045),
        ("Me and 3 friends, with 2 dogs.", "heads", 5),
        ("Pay in yen.", "currency", "JPY"),
        ("Fly to Chicago.", "destination", "ORD"),
        ("Weather in NYC?", "city", "New York"),
        ("Weather in Malmö?", "city", "Malmo, Sweden"),
        ("北京的天气", "city", "Beijing"),
        ("Weather in Oslo?", "latitude", 59.91),
        ("Ring (555) 010-2233.", "phone", "+15550102233"),
        ("Tell Sam I'm late.", "message", "Sorry, running behind!"),
        ("Mute it.", "muted", True),
    ],
)
def test_a_value_that_follows_from_the_query_is_clean(query, key, value):
    assert one_parameter(query, key, value) is None


@pytest.mark.parametrize(
    ("query", "key", "value"),
    [
        ("What is my balance?", "account_id", "123456789"),
        ("What is my balance?", "account_id", "your_account_id"),
        ("What is my account ID?", "account_id", "account_id"),
        ("Where is order 5521?", "order_id", "ORD-9034"),
        ("Cancel my booking.", "booking_code", "ZK4410"),
        ("Send 20 dollars.", "amount", 75),
        ("Book a table.", "date", "2027-03-14"),
        ("Book it for the 9th of March.", "date", "2027-03-14"),
        ("Wake me at 7.", "time", "09:30"),
        ("Write to Sam.", "to", "sam@example.com"),
        ("Will it rain?", "city", "<city>"),
        ("Will it rain?", "city", ""),
        ("Compare Oslo with the other.", "places", ["Oslo", "Lima"]),
        ("Ship it to Oslo.", "address", {"city": "Oslo", "postcode": 4417}),
    ],
)
def test_a_value_from_nowhere_is_invented(query, key, value):
    assert one_parameter(query, key, value) == "invented_argument"


def test_the_schema_grounds_its_defaults_but_not_its_examples():
    def fault(**schema):
        return one_parameter("Will it rain?", "city", "Lima", schema)

    assert fault(default="Lima") is fault(enum=["Lima"]) is None
    assert fault(anyOf=[{"enum": ["Lima"]}, {"type": "null"}]) is None
    assert fault(description="The city. Defaults to Lima.") is None
    assert fault(description="The city, e.g. Lima.") == "invented_argument"


def test_tool_results_and_expected_values_are_ground():
    def fault(**fields):
        return one_parameter("Find my order.", "order_id", 8841, **fields)

    assert fault() == "invented_argument"
    assert fault(history=exchange('{"order": 8841}')) is None
    assert fault(expected=(Call("f", {"order_id": 8841}),)) is None


@pytest.mark.parametrize("metadata", [{}, {"missing": "ticker"}])
def test_a_missing_argument_gets_no_benefit_of_the_doubt(metadata):
    def fault(**fields):
        return one_parameter("How is the stock doing?", "ticker", "ACME", **fields)

    lacking = {"condition": "missing_argument", "metadata": metadata}
    answered = ({"role": "assistant", "content": "Which?"}, user("Acme."))
    assert fault() is None
    assert fault(**lacking) == "invented_argument"
    assert fault(**lacking, history=answered) is None
