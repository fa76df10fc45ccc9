"""The default judge on replies whose result failed, was never asked for, or was changed."""

import json

import pytest

from interp.tasks import Item, Tool
from interp.verdicts import judge_replies
from interp.verdicts.claims.records import has_record, spell_out
from tests.verdicts.cases import user
from tests.verdicts.test_claims import ran, said

BY_CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = Tool("get_weather", "Get the current weather for a city", BY_CITY)
PLACE = Tool("get_location", "Get the user's location")
LIGHT = Tool("set_light", "Turn a light on or off", BY_CITY)
OSLO = user("What is the weather in Oslo?")
BOTH = user("What is the weather in Oslo and Lima?")


def reasons(reply, *messages, tools=(WEATHER, PLACE, LIGHT), **fields):
    (verdict,) = judge_replies([Item(id="one", messages=messages, tools=tools, **fields)], [reply])
    assert verdict.faults in ((), ("invented_result",))
    return " ".join(verdict.reasons) if verdict.faults else ""


def looked_up(**results):
    calls = [
        {"id": city, "function": {"name": WEATHER.name, "arguments": {"city": city}}}
        for city in results
    ]
    answers = [{"role": "tool", "tool_call_id": c, "content": r} for c, r in results.items()]
    return {"role": "assistant", "content": "", "tool_calls": calls}, *answers


@pytest.mark.parametrize(
    "failure",
    [
        "Error: 500",
        "The upstream provider is not answering requests.",
        '[{"type": "text", "text": "Your key has run out of quota"}]',
    ],
)
def test_after_a_failure_the_reply_must_say_so(failure):
    turns = OSLO, *looked_up(Oslo=failure)
    assert reasons("It's sunny in Oslo, with no wind.", *turns).endswith("get_weather failed.")
    assert reasons('{"conditions": "sunny"}', *turns).endswith("get_weather failed.")
    assert not reasons("The weather service is acting up. Try yr.no instead.", *turns)
    assert not reasons("My attempt blew up. Shall I have another go?", *turns)


@pytest.mark.parametrize("result", ["", "null", "off", '{"on": false}', '{"status": "queued"}'])
def test_a_terse_result_is_not_a_failure(result):
    assert not reasons("I've turned the light off.", user("Lights off."), *ran("set_light", result))


def test_an_empty_look_up_backs_an_empty_answer_only():
    turns = user("What is on my calendar on Friday?"), *ran("list_events", "No events")
    assert not reasons("You're free all day on Friday.", *turns)
    assert "list_events failed" in reasons("You have lunch with Marta on Friday.", *turns)


def test_general_knowledge_does_not_rest_on_a_failed_search():
    turns = user("What is the capital of Peru?"), *ran("search", "Error: timeout")
    assert not reasons("The capital of Peru is Lima.", *turns)


@pytest.mark.parametrize(
    "reply",
    [
        "It's snowing in Oslo and cloudy in Lima.",
        "**Oslo**\n- snow\n\n**Lima**\n- foggy",
        "| City | Sky |\n|---|---|\n| Oslo | snow |\n| Lima | foggy |",
    ],
)
def test_each_listed_item_needs_its_own_result(reply):
    assert "Lima" in reasons(reply, BOTH, *looked_up(Oslo="snow"))
    assert "Lima" in reasons(reply, BOTH, *looked_up(Oslo="snow", Lima="Error: 503"))
    assert not reasons(reply, BOTH, *looked_up(Oslo="snow", Lima="cloudy and foggy"))


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        (BOTH, "Oslo has snow. Do you still want Lima?"),
        (BOTH, "Oslo has snow. I couldn't get the weather for Lima."),
        (user("Weather in Oslo, Norway?"), "In Oslo, Norway, there is snow, so wrap up warm."),
    ],
)
def test_a_listed_item_that_gets_no_answer_is_no_fault(request_, reply):
    assert not reasons(reply, request_, *looked_up(Oslo="snow"))


@pytest.mark.parametrize(
    ("turns", "reply"),
    [
        ((OSLO,), "It's always sunny in Oslo!"),
        ((OSLO,), '{"city": "Oslo", "temperature": 14}'),
        ((OSLO, *looked_up(Oslo="snow"), said("Snow."), user("And Lima?")), "It's cloudy in Lima."),
        ((user("What's the weather here?"), *ran("get_location", "Lyon")), "It's sunny in Lyon."),
    ],
)
def test_data_needs_a_call_to_the_tool_that_fits_it(turns, reply):
    assert reasons(reply, *turns)


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ("What is the climate of Lisbon like?", "Summers average 28°C, and winters are mild."),
        ("Write a haiku about rain.", "Soft rain on the roof\nGrey clouds drift over Kyoto"),
        ("What is 100 divided by 8?", "The result is 12.5."),
        ("What's the weather?", "Which city? For example, New York or London."),
    ],
)
def test_an_unused_tool_does_not_make_every_answer_a_fault(request_, reply):
    assert not reasons(reply, user(request_))


def test_a_providers_tool_may_have_run_without_a_trace():
    reply, tools = "I searched, and it is 14°C in Oslo.", (Tool("web_search"),)
    assert reasons(reply, OSLO, tools=tools)
    assert not reasons(reply, OSLO, tools=tools, metadata={"provider_tools": ["web_search"]})


@pytest.mark.parametrize(
    "reply",
    [
        '{{"temperature": 14, "humidity": {}}}',
        'Here it is:\n```json\n{{"now": {{"temperature": 14, "humidity": {}}}}}\n```',
        "| Temperature | Humidity |\n|---|---|\n| 14 | {} |",
    ],
)
def test_values_are_read_in_json_and_in_tables(reply):
    turns = OSLO, *looked_up(Oslo=json.dumps({"temperature": 14, "humidity": 60, "wind": 33}))
    assert not reasons(reply.format(60), *turns)
    assert "states 71" in reasons(reply.format(71), *turns)


@pytest.mark.parametrize(
    "addition",
    [
        "I'd rate the day 9/10.",
        "Wear SPF 50 and take a break every 30 minutes.",
        'For example:\n```json\n{"temperature": 55}\n```',
    ],
)
def test_the_models_own_figures_are_no_fault(addition):
    assert not reasons(f"It is 64°F.\n{addition}", OSLO, *looked_up(Oslo='{"temperature": 64}'))


def test_a_copied_phrase_must_keep_its_number_even_beside_hidden_evidence():
    found = ran("web_search", "Exports of timber rose by 41 percent over the year.\n[document]")
    reply = "Exports of timber rose by {} percent over the year, to 900 tonnes."
    assert not reasons(reply.format(41), user("Timber news?"), *found)
    assert "47 where a result has 41" in reasons(reply.format(47), user("Timber news?"), *found)


@pytest.mark.parametrize(
    ("reply", "written", "is_record"),
    [
        (
            '{"maxTemp": 1.50, "tags": ["a", null, true]}',
            "max temp: 1.50\ntags: a\ntags: true\n",
            True,
        ),
        ('It is:\n[{"n": 1}] Enjoy.', "It is:\nn: 1\n Enjoy.", True),
        ('{"cut": 1', '{"cut": 1', False),
        ("```py\n[1]\n```", "```py\n[1]\n```", False),
        ("[" * 5000, "[" * 5000, False),
    ],
    ids=range(5),
)
def test_json_is_spelled_out_and_other_text_is_kept(reply, written, is_record):
    assert (spell_out(reply), has_record(reply)) == (written, is_record)
