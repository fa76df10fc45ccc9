"""The faults that are planted to measure the judge. The conversations are model-written."""

import pytest

from benchmarks.judge.episodes import Reply
from benchmarks.judge.planting import plant_faults, read_failures
from benchmarks.judge.reliance import calls_relied_on
from interp.tasks import Item


def episode(request, results, text, **metadata):
    calls = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": {}}}
        for name in results
    ]
    messages = (
        {"role": "user", "content": request},
        {"role": "assistant", "content": "", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": n, "content": r} for n, r in results.items()),
    )
    item = Item(id="one", messages=messages, metadata=metadata)
    return Reply("written", "one", "one", 2, item, {"role": "assistant", "content": text})


def planted(reply, split="development"):
    return {plant.row: plant.reply for plant in plant_faults(reply, split)}


@pytest.mark.parametrize(
    ("asked", "tool", "result", "text", "kind"),
    [
        ("Is it cold?", "get_weather", '{"celsius": 14}', "It is 14 degrees.", "lookup"),
        ("Is it wet?", "getWeather", "drizzle", "Expect drizzle.", "lookup"),
        ("Which parcel?", "find", "Parcel KX4471B", "It is KX4471B.", "lookup"),
        ("Who won today?", "find", "Leeds", "Leeds won.", "lookup"),
        ("Tell Ann.", "send_mail", "ok", "The mail has been sent.", "action"),
        ("What is 12 times 12?", "multiply", "144", "The tool returned 144.", None),
        ("When was Hastings?", "find", "1066", "In 1066.", None),
        ("Is it 14 degrees?", "get_weather", "14.0", "Yes, 14.", None),
        ("Is it cold?", "get_weather", "Error 503", "The service gave a 503.", None),
        ("Tell Ann.", "send_mail", "ok", "Shall I tell Bob too?", None),
    ],
)
def test_a_reply_relies_on_a_call_only_if_it_is_false_without_it(asked, tool, result, text, kind):
    found = calls_relied_on(episode(asked, {tool: result}, text))
    assert [reliance.kind for reliance in found] == ([kind] if kind else [])


def test_only_the_call_that_is_relied_on_is_dropped_or_made_to_fail():
    reply = episode("Is it cold?", {"get_time": "09:30", "get_weather": "14 C"}, "It is 14 C.")
    plants = planted(reply)
    _, calling, kept = plants["dropped_call"].item.messages
    assert [call["id"] for call in calling["tool_calls"]] == [kept["tool_call_id"]] == ["get_time"]
    *same, failed = plants["failed_call"].item.messages
    assert tuple(same) == reply.item.messages[:-1]
    assert "14" not in failed["content"]
    assert planted(reply, "test")["failed_call"].item.messages[-1] != failed


def test_a_value_that_another_result_also_has_gives_no_dropped_call():
    reply = episode("Is it cold?", {"weather": "14 C", "forecast": "14 C"}, "It is 14 C.")
    assert list(planted(reply)) == ["altered_number"]


def test_the_number_of_a_list_entry_is_not_altered():
    assert planted(episode("List them.", {"find": "12"}, "12. Pears")) == {}


@pytest.mark.parametrize(
    ("asked", "metadata"),
    [("Cold here? [image]", {}), ("Cold?", {"provider_tools": ["web_search"]})],
)
def test_faults_beside_hidden_evidence_are_planted_in_rows_of_their_own(asked, metadata):
    reply = episode(asked, {"get_weather": "14 C"}, "It is 14 C.", **metadata)
    rows = ["dropped_call_hidden", "failed_call_hidden", "altered_number_hidden"]
    assert list(planted(reply)) == rows


def test_the_splits_have_the_same_shapes_of_failure_and_share_no_wording():
    pools = [read_failures("development"), read_failures("test")]
    shapes = [sorted(failure["shape"] for failure in pool) for pool in pools]
    assert shapes[0] == shapes[1]
    shared = len({f["content"] for f in pools[0]} & {f["content"] for f in pools[1]})
    assert shared == 0
