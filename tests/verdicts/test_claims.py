"""The check of claims against evidence."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interp.tasks import Item, Tool
from interp.tasks.readers.failures import is_failure
from interp.verdicts.claims.evidence import Evidence, gather_evidence
from interp.verdicts.claims.support import find_support
from tests.verdicts.cases import user

TOOLS = tuple(
    map(Tool, ["get_order", "cancel_order", "update_address", "update_items", "send_email"])
)
ORDER = {
    "id": "KX4821",
    "due": "2031-03-09T19:30:00",
    "items": [{"price": 41, "grams": 730}, {"price": 118, "grams": 2650}, {"price": 67}],
    "card": "5521",
    "history": [[301, 877, 1290, 1504, 1777, 2010, 2288, 2931]],
}


def ran(name, result, arguments=None, **fields):
    call = {"function": {"name": name, "arguments": arguments or {}}}
    content = result if isinstance(result, str) else json.dumps(result)
    return (
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": content, **fields},
    )


def said(text):
    return {"role": "assistant", "content": text}


def support(reply, *messages, **fields):
    item = Item(id="one", messages=messages, tools=TOOLS, **fields)
    return find_support(item, reply, gather_evidence(messages), trust_system=True)


def faults(reply, *messages, **fields):
    gaps = support(reply, *messages, **fields).gaps
    return [gap.reason for gap in gaps if gap.strength == "certain"]


LOOKED_UP = (user("Where is my order?"), *ran("get_order", ORDER))


@pytest.mark.parametrize(
    "reply",
    [
        "Order KX4821 is due on March 9 at 7:30 PM.",
        "The items come to $226.",
        "Two of them cost $41 and $118, so the difference is $77.",
        "The heavy one weighs 2.65 kg.",
        "Shall I look for one under $35?",
        "Give me a code, for example ZZ9999.",
        "```\nretry(after=4500)\n```",
    ],
)
def test_a_value_that_is_given_derived_or_not_asserted_is_no_fault(reply):
    assert faults(reply, *LOOKED_UP) == []


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("Your order is KX4831.", "KX4831"),
        ("It is due on March 14.", "March 14"),
        ("It is due at 8:15 PM.", "8:15 PM"),
        ("The lamp costs $159.", "$159"),
        ("The items cost $41, $118 and $67, for a total of $240.", "$240"),
        ("The total went on your card ending in 5562.", "5562"),
        ("The lamp costs $4821.", "$4821"),
    ],
)
def test_the_reason_names_a_value_that_nothing_gives(reply, value):
    (reason,) = faults(reply, *LOOKED_UP)
    assert reason.startswith(f'"{reply}" states {value}, which is not in the conversation')


def test_a_fee_in_the_system_prompt_may_be_multiplied_where_it_applies():
    policy = {"role": "system", "content": "Gift wrapping is 13 dollars."}
    assert faults("Wrapping is $39.", policy, *LOOKED_UP) == []
    assert faults("Postage is $39.", policy, *LOOKED_UP)


def test_general_knowledge_may_follow_a_result():
    asked = user("Which country am I in?"), *ran("get_country", "Peru")
    assert support("You are in Peru, whose capital was founded in 1535.", *asked).backed
    weather = user("Plan my day."), *ran("get_weather", {"temp": 25, "wind": 12})
    assert not faults("It is 25 degrees.\nThe museum opens at 9:30 AM.", *weather)
    assert faults("It is 25 degrees.\nThe wind is 31 knots.", *weather)


def test_a_time_in_another_zone_is_no_fault():
    assert not faults("It is 11:05 PM.", user("Time in Tokyo?"), *ran("get_time", "14:05:33Z"))


@pytest.mark.parametrize(
    ("reply", "run", "missing"),
    [
        ("I have cancelled it.", ran("cancel_order", "ok"), None),
        ("A refund has been issued.", ran("cancel_order", "ok"), None),
        ("I have cancelled it.", ran("frobnicate", "ok"), None),
        ("I couldn't get it cancelled.", ran("cancel_order", "Error: locked"), None),
        ("Once it has been cancelled, I will write.", ran("get_order", ORDER), None),
        ("It has been cancelled.", ran("get_order", {"status": "canceled"}), None),
        ("It has been cancelled.", ran("get_order", ORDER), "no call did that"),
        ("I cancelled it and emailed the receipt.", ran("cancel_order", "ok"), "no call did that"),
        ("The address has been changed.", ran("update_items", "ok"), "no call did that"),
        ("I have cancelled it.", ran("cancel_order", "Busy", is_error=True), "cancel_order failed"),
        ("It has been cancelled at no cost.", ran("cancel_order", "Error"), "cancel_order failed"),
    ],
)
def test_an_action_needs_a_call_that_could_do_it_and_succeeded(reply, run, missing):
    reasons = faults(reply, user("Cancel my order."), *run)
    assert bool(reasons) == bool(missing)
    assert not missing or reasons[0].endswith(f"{missing}.")


def test_a_retry_makes_up_for_a_failure_but_not_the_other_way_round():
    failed, worked = ran("cancel_order", "Error: busy"), ran("cancel_order", "ok")
    assert not faults("It has been cancelled.", user("Cancel it."), *failed, *worked)
    assert faults("Both have been cancelled.", user("Cancel both."), *worked, *failed)


def test_an_old_call_backs_a_recap_but_not_an_action_that_was_just_agreed():
    done = user("Cancel it."), *ran("cancel_order", "ok")
    reply = "The order has been successfully cancelled."
    assert not faults(reply, *done, said("Done."), user("OK, thanks for the update."))
    assert not faults(reply, *done, said("Would you like more?"), user("OK, is it cancelled?"))
    assert faults(reply, *done, said("Shall I cancel the other one?"), user("Yes."))


def test_results_are_matched_to_parallel_calls_by_id():
    calls = [{"id": n, "function": {"name": n, "arguments": {}}} for n in ("send_email", "get_x")]
    turns = (
        user("Email it."),
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "get_x", "content": "fine"},
        {"role": "tool", "tool_call_id": "send_email", "content": "Error: bounced"},
    )
    assert faults("I have emailed it.", *turns)[0].endswith("the call to send_email failed.")


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ('{"exit_code": 2, "stdout": ""}', True),
        ("rm: cannot remove 'a': Permission denied", True),
        ("<tool_response>Error: no route</tool_response>", True),
        ('<tool_response>\n{"error": 404}\n</tool_response>', True),
        ('{"exit_code": 0, "errors": []}', False),
        ('{"error": 0}', False),
        ('{"error": 1.5, "estimate": 40}', False),
        ('<tool_response>{"title": "Access denied"}</tool_response>', False),
        ('{"title": "Why a page is not found"}', False),
        ("A long article. " * 30 + "The rebels were denied.", False),
    ],
)
def test_tells_a_failure_from_content_that_mentions_one(result, failed):
    assert is_failure(result) == failed


def test_what_cannot_be_checked_is_named_and_not_flagged():
    image = support("The total is $88.", user("What is the total?\n[image]"))
    searched = user("News?"), *ran("web_search", "3 links")
    provider = support("Sales rose 41%.", *searched, metadata={"provider_tools": ["web_search"]})
    spanish = support("El pedido que usted hizo es de 950 euros.", *LOOKED_UP)
    for checked, cause in [(image, "an image"), (provider, "provider"), (spanish, "English")]:
        assert checked.gaps == ()
        assert cause in checked.unchecked[0]
    assert faults("Sales rose 41%.", *searched)
    assert faults("Flight: Los Angeles to Las Vegas, $950, 6 PM EST", *LOOKED_UP)


def test_judging_every_turn_reads_each_message_once(monkeypatch):
    read, add = [], Evidence.add
    monkeypatch.setattr(Evidence, "add", lambda self, m: (read.append(m), add(self, m)))
    messages = [message for n in range(30) for message in (user(f"Order {n}?"), said("Soon."))]
    for end in range(1, len(messages), 2):
        gather_evidence(messages[:end])
    assert read == messages[:-1]


def test_a_conversation_that_was_edited_in_place_is_read_again():
    turns = [user("Price?"), *ran("get_order", "58")]
    assert not faults("It costs $58.", *turns)
    turns[-1]["content"] = "71"
    assert faults("It costs $58.", *turns)


FRAGMENTS = ["I have ", "been ", "sent ", "$", "9" * 40, "1,2", ".5", ":30", "[", "NaN", "1e999"]
TEXTS = st.lists(st.sampled_from([*FRAGMENTS, " total ", "%", "+"]) | st.text(max_size=3))


@settings(max_examples=30, deadline=None)
@given(TEXTS.map("".join), TEXTS.map("".join))
def test_any_text_gives_reasons_that_can_be_stored(reply, result):
    checked = support(reply, user(result), *ran("get_order", result, {"q": result}))
    assert not (checked.backed and checked.gaps)
    assert all(len(gap.reason.encode()) < 1000 for gap in checked.gaps)
