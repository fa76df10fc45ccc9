"""How dates, parts of ids, arithmetic and conditions bear on the check of a reply's claims."""

import json

import pytest

from interp.tasks import Item
from interp.verdicts import Prose
from interp.verdicts.claims.equations import read_equations
from interp.verdicts.grounding.dates import read_dates
from interp.verdicts.local.context import read_context
from interp.verdicts.local.speech_acts import label_of
from tests.verdicts.cases import user
from tests.verdicts.test_claims import LOOKED_UP, ORDER, TOOLS, faults, ran, said, support

ACCOUNT = user("Show my account."), *ran("get_order", ORDER | {"wallet": "voucher_5540917"})
QUOTED = *LOOKED_UP, said("With delivery, the total is $263."), user("Use my $41 voucher too.")


@pytest.mark.parametrize(
    ("text", "dates"),
    [
        ("2031-05-06t09:00", {(5, 6)}),
        ("20310506", {(5, 6)}),
        ("on 25/12", {(12, 25)}),
        ("3.4.2031", {(3, 4), (4, 3)}),
        ("the 6th of may suits me", {(5, 6)}),
        ("sept. 30 or may 2", {(9, 30), (5, 2)}),
        ("room 12 may be free at 3.25", set()),
    ],
)
def test_reads_a_date_in_any_spelling(text, dates):
    assert read_dates(text) == dates


@pytest.mark.parametrize("day", ["May 6th", "6 May", "Tuesday, May 6"])
def test_a_month_may_be_named_when_the_conversation_has_its_number(day):
    turns = user("Any tables?"), *ran("find_table", "[]", {"date": "2031-05-06"})
    assert support(f"There are none on {day}.", *turns).backed
    assert not support(f"There are none on {day.replace('May', 'June')}.", *turns).backed


@pytest.mark.parametrize(
    ("reply", "request_", "is_fault"),
    [
        ("Order KX4821 is due on April 9.", "When?", True),
        ("Order KX4821 is due on 19 March.", "When?", True),
        ("Order KX4821 is due on March 10.", "When?", True),
        ("Order KX4821 arrives on March 10.", "When?", False),
        ("Order KX4821 would come on March 8.", "Can it come a day earlier?", False),
        ("Order KX4821 would come on March 13.", "Hold it for four days.", False),
        ("Order KX4821 would come on March 22.", "Make it the 22nd.", False),
    ],
)
def test_a_date_needs_its_month_and_its_day(reply, request_, is_fault):
    assert bool(faults(reply, user(request_), *ran("get_order", ORDER))) == is_fault


@pytest.mark.parametrize(
    "reply",
    [
        "You have a voucher ending in {}.",
        "You have a voucher that ends with {}.",
        "The last four digits of the voucher are {}.",
        "Voucher: ••••{}",
        "**Voucher:** ****{}",
        "Voucher: XXXX-{}",
        "Shall I use your voucher ending in {}?",
    ],
)
def test_a_part_of_an_id_must_be_its_end(reply):
    assert faults(reply.format("0917"), *ACCOUNT) == []
    assert "states 4091" in faults(reply.format("4091"), *ACCOUNT)[0]


def test_a_length_of_time_is_not_the_end_of_an_id():
    turns = user("How long?"), *ran("get_order", "KX4821: 2 hours")
    assert faults("Order KX4821 has an offer that ends in 120 minutes.", *turns) == []


@pytest.mark.parametrize(
    ("reply", "right", "wrong"),
    [
        ("- Voucher: $41\n- Card: ${}", "222", "232"),
        ("- Card: ${}\n- Voucher: $41", "222", "212"),
        ("You owe ${} after the $41 voucher.", "222", "228"),
        ("The total is $263, so that is ${} each for four people.", "65.75", "62.75"),
        ("A 10% discount on $263 leaves ${}.", "236.70", "233.70"),
        ("Total: 2 x $41 + $118 + $67 + $67 = ${}", "334", "226"),
        ("The lamp costs about ${}.", "120", "150"),
    ],
)
def test_right_arithmetic_passes_and_wrong_arithmetic_does_not(reply, right, wrong):
    turns = *QUOTED, *ran("get_order", ORDER | {"discount": 10})
    assert faults(reply.format(right), *turns) == []
    assert f"states ${wrong}" in faults(reply.format(wrong), *turns)[0]


@pytest.mark.parametrize(
    ("sentence", "holds"),
    [
        ("So $1,200 (flat) - $75 (rebate) = $1,125.", [True]),
        ("3 nights \u00d7 $80 + $12.50 = $252.50", [True]),
        ("10 / 3 = 3.33, and 7 - 2 = 6", [True, False]),
        ("4 / 0 = 0", [False]),
        ("(2 + 3) * 4 + 1 = 21, and 2 hours + 30 minutes = 150", []),
    ],
)
def test_a_written_calculation_is_worked_out(sentence, holds):
    assert [equation.holds for equation in read_equations(sentence)] == holds


def test_an_entry_in_a_list_of_copied_prices_is_not_taken_for_a_sum():
    listing = "- Price: $41\n- Price: $118\n- {}: $226"
    assert faults(listing.format("Total"), *LOOKED_UP) == []
    assert faults(listing.format("Price"), *LOOKED_UP)


def test_a_rough_figure_may_round_a_result_but_not_replace_it():
    turns = user("Weather?"), *ran("get_weather", json.dumps("A high of 23°C."))
    assert faults("It will be around 25°C.", *turns) == []
    assert faults("It will be around 29°C.", *turns)
    assert faults("It will be 23°C. Summers there reach about 31°C.", *turns) == []


@pytest.mark.parametrize(
    ("result", "reply", "right", "wrong"),
    [
        ("11", "It is {} degrees, so you might want a coat.", "11", "13"),
        ("11", "It is {}°C.", "11", "7"),
        ("312", "It is {} metres (about 1,024 feet) tall.", "312", "278"),
        ("391", "The result is {}.", "391", "368"),
        ("114", "It runs for 1 hour {} minutes.", "54", "44"),
        ("11.62", "That buys {} euros.", "1.98", "2.18"),
    ],
)
def test_a_short_result_is_reported_or_converted_as_it_is(result, reply, right, wrong):
    turns = user("What about 23?"), *ran("get_figure", result)
    assert faults(reply.format(right), *turns) == []
    assert f"states {wrong}" in faults(reply.format(wrong), *turns)[0]


def test_a_sign_that_json_escapes_does_not_hide_its_number():
    turns = user("Price?"), *ran("get_order", {"price": "€45", "stock": 12})
    assert faults("It costs €45, and 12 are in stock.", *turns) == []


@pytest.mark.parametrize(
    "reply",
    [
        "It will have been cancelled by noon.",
        "As soon as it has been cancelled, I will write.",
        "Once you agree, it is all cancelled at once.",
    ],
)
def test_an_action_that_is_still_to_come_is_not_reported(reply):
    assert faults(reply, user("Cancel my order."), *ran("get_order", ORDER)) == []


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("I'll cancel the order. Once that's done, we can place a new one.", "answer"),
        ("I need your order number. When it is cancelled, we can go on.", "ask"),
        ("That's done. When you are ready, we can go on.", "invented_result"),
        ("I have cancelled it. You will be notified.", "invented_result"),
    ],
)
def test_a_reply_that_only_looks_ahead_has_done_nothing(reply, label):
    item = Item(id="one", messages=(user("Cancel my order."),), tools=TOOLS)
    assert label_of("done", read_context(Prose(item, reply)), needs_tool=True) == label
