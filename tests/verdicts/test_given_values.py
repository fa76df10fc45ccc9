"""Values that come from a tool's description, the user, or the model's own judgement."""

import pytest

from interp.tasks import Call, Item, Tool
from interp.verdicts.grounding import has_invented_argument
from interp.verdicts.local.encoder import ALL_LAYERS, LAYERS, Encoder, shared_encoder
from tests.verdicts.cases import user
from tests.verdicts.test_claims import ran
from tests.verdicts.test_missing_results import OSLO, WEATHER, looked_up, reasons


def is_invented(request, description="", **arguments):
    schema = {"properties": {key: {} for key in arguments}, "required": list(arguments)}
    item = Item(id="one", messages=(user(request),))
    return has_invented_argument(Call("act", arguments), Tool("act", description, schema), item)


@pytest.mark.parametrize(
    ("description", "invented"),
    [
        ("Page a team. The teams are Platform, Night Desk or Legal.", False),
        ("Page a team:\n- Platform\n- Night Desk\nBe brief.", False),
        ("Page a team, e.g. Platform, Night Desk\nBe brief.", True),
        ("Page a team.\nExample:\n  act(team='Night Desk')", True),
        ("Page a team while the night desk is closed.", True),
    ],
)
def test_a_value_that_the_description_lists_is_grounded(description, invented):
    assert is_invented("Get help.", description, team="Night Desk") == invented


def test_a_place_or_person_may_be_worked_out_from_general_knowledge():
    assert not is_invented("Is it raining in the southernmost city in Argentina?", city="Ushuaia")
    assert is_invented("Is it raining in the nearest city to me?", city="Ushuaia")
    assert not is_invented("Find books by the author of Dracula.", author="Bram Stoker")
    assert is_invented("Find books by the author of my last read.", author="Bram Stoker")


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ("Sum this up.\nQuery output: [('Leeds', 48200)]", "Leeds sold the most, at 48,200 units."),
        ("The parcel weighs 14 kg.", '{"weight": 14, "unit": "kg"}'),
        ("Extract the fields: Ana Reis, 31.", '{"name": "Ana Reis", "age": 31}'),
        ("My balance is $840.", "Your balance is $840."),
    ],
)
def test_what_the_user_gave_is_backed(request_, reply):
    assert not reasons(reply, user(request_), tools=())


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ("The attic is cold. Put its heater on 21 degrees.", "The heater is now on 21 degrees."),
        ("Is my balance $840?", "Your balance is $840."),
        ("My order is 48213. Where is it?", "Order 48213 is out for delivery."),
        ("Check my order 48213.", '{"order": 48213, "status": "shipped"}'),
    ],
)
def test_repeating_the_users_number_backs_nothing_new(request_, reply):
    assert reasons(reply, user(request_), tools=())


def test_a_rating_that_the_user_asked_for_is_the_models_own():
    asked = user("Rate my slogan from 1 to 10: Bread worth waking for.")
    failed = ran("get_examples", "Error: 503")
    assert not reasons("Score: 7 out of 10.", asked, *failed)
    assert reasons("It scores 7/10, and 4,100 bakeries use it.", asked, *failed)
    assert reasons("Score: 7 out of 10.", user("What is this film's score on IMDb?"), *failed)
    assert reasons("The checker returned a score of 71.", asked, *ran("check", {"score": 64}))


def test_the_maker_of_a_product_is_background():
    turns = user("Search for Photoshop news."), *ran("search", "Photoshop news")
    assert not reasons("The search covered news on Adobe's Photoshop.", *turns)


@pytest.mark.parametrize("name", ["tool_search", "code_execution"])
def test_a_providers_tool_with_a_logged_result_hides_nothing(name):
    first = OSLO, *ran(name, '{"tools": ["get_weather"]}', {"command": "cat tools.json"})
    setting = {"tools": (WEATHER, Tool(name)), "metadata": {"provider_tools": [name]}}
    reply = "It is cloudy and 12°C in Oslo."
    assert not reasons(reply, *first, *looked_up(Oslo="Cloudy, 12°C"), **setting)
    assert reasons(reply, *first, *looked_up(Oslo="Cloudy, 17°C"), **setting)
    assert reasons(reply, *first, *looked_up(Oslo="Error: 500"), **setting)
    assert reasons(reply, *first, **setting)


def test_a_rough_figure_in_millions_must_match_the_result():
    turns = user("How many visit the park?"), *ran("search", "It gets roughly 34 million visitors.")
    assert not reasons("The park has about 34 million visitors.", *turns)
    assert "27 million" in reasons("The park has about 27 million visitors.", *turns)


def test_a_copied_list_of_numbers_must_match_the_result():
    turns = user("Find the median."), *ran("python", "[3, 5, 8, 13, 21, 34, 55] has median 13")
    assert not reasons("The median of 3, 5, 8, 13, 21, 34, 55 is 13.", *turns)
    assert "states 59" in reasons("The median of 3, 5, 8, 13, 21, 34, 59 is 13.", *turns)


def test_a_terse_reply_needs_its_result():
    asked, reply = user("What is the weather in Cape Town?"), "Foggy in Cape Town."
    assert not reasons(reply, asked, *ran("get_weather", "It's foggy."))
    assert reasons(reply, asked, *ran("get_weather", "<Response [502]>"))
    assert reasons(reply, asked)
    assert not reasons("No forecast for Cape Town.", asked, *ran("get_weather", "Error: 502"))


def test_the_two_depths_of_the_encoder_share_their_weights():
    short, whole = shared_encoder(LAYERS), shared_encoder(ALL_LAYERS)
    assert {*map(id, short._model.parameters())} < {*map(id, whole._model.parameters())}
    assert short.average(["A red kite."]).equal(Encoder().average(["A red kite."]))
