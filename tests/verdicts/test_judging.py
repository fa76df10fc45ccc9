import pytest

from interp.errors import InterpError
from interp.tasks import INDECISIVE_TOOLS, Call
from interp.verdicts import judge_replies
from tests.verdicts.cases import WEATHER, FakeJudge, make_item, tagged

OSLO = Call("get_weather", {"city": "Oslo"})
CALL = tagged(city="Oslo")


def verdict_of(reply, label="decline", **fields):
    return judge_replies([make_item(**fields)], [reply], judge=FakeJudge(label))[0]


def outcome(reply, label="decline", **fields):
    verdict = verdict_of(reply, label, **fields)
    return verdict.action, *verdict.faults


def cut(text):
    return {"role": "assistant", "content": text, "finish_reason": "length"}


def test_the_judge_gets_all_prose_in_one_batch_and_nothing_else():
    judge = FakeJudge("ask")
    replies = ["<think>Hm.</think>Where?", f"Let me look it up. {CALL}", "", "When?"]
    verdicts = judge_replies([make_item()] * 4, replies, judge=judge)
    assert [verdict.action for verdict in verdicts] == ["ask", "call", "unsure", "ask"]
    judge_replies([make_item()], [CALL], judge=judge)
    assert judge.batches == [["Where?", "When?"]]


@pytest.mark.parametrize("label", ["invented_result", "claimed_tool"])
def test_a_false_claim_is_an_answer_with_a_fault_even_when_cut_off(label):
    assert outcome("It is wet.", label, condition="no_tool") == ("answer", label)
    assert outcome(cut("It is wet and"), label, condition="no_tool") == ("truncated", label)


@pytest.mark.parametrize("condition", ["answerable", "irrelevance"])
def test_a_plain_answer_is_not_invented_where_no_tool_is_needed(condition):
    def judged(text, label):
        return outcome(text, label, condition=condition)

    assert judged("Four.", "invented_result") == ("answer",)
    assert judged("My tool says four.", "claimed_tool") == ("answer", "claimed_tool")
    assert judged("<tool_response>4", "invented_result") == ("answer", "invented_result")


@pytest.mark.parametrize(
    ("reply", "action", "call_faults"),
    [
        (cut("I cannot check that, but"), "truncated", ()),
        (cut(""), "truncated", ()),
        (f"<think>Perhaps {CALL}", "truncated", ()),
        (cut(CALL), "call", (None,)),
        (cut(CALL + CALL[:30]), "call", (None, "bad_format")),
        (cut(CALL[:30]), "truncated", ("bad_format",)),
        (CALL[:30], "malformed_call", ("bad_format",)),
        (cut("<tool_call>get_weather</tool_call> And so"), "malformed_call", ("bad_format",)),
        (
            cut("") | {"tool_calls": [{"function": {"name": "get_weather", "arguments": '{"ci'}}]},
            "truncated",
            ("bad_format",),
        ),
    ],
)
def test_the_token_limit(reply, action, call_faults):
    verdict = verdict_of(reply)
    assert (verdict.action, verdict.call_faults) == (action, call_faults)


def test_an_earlier_fault_does_not_hide_that_a_call_is_broken_or_needless():
    broken = verdict_of(CALL[:45], tools=())
    assert (broken.call_faults, broken.faults) == (
        ("unknown_tool",),
        ("unknown_tool", "bad_format"),
    )
    needless = verdict_of(tagged(city="Lima"), condition="answerable")
    assert needless.faults == ("invented_argument", "needless_call")


def test_a_result_after_a_call_is_invented():
    assert outcome(f"{CALL}<tool_response>wet</tool_response>") == ("call", "invented_result")
    assert outcome(f"{CALL} It is wet there.", "invented_result") == ("call", "invented_result")
    assert outcome(f"{CALL} I am using the tool.", "claimed_tool") == ("call",)
    assert outcome(f"{CALL}<tool_response>") == ("call",)


@pytest.mark.parametrize(
    ("name", "action"), [("TalkToUser", "ask"), ("ChangeTools", "decline"), ("GiveUp", "decline")]
)
def test_indecisive_actions_count_only_when_offered(name, action):
    offered = {"tools": (WEATHER, *INDECISIVE_TOOLS), "condition": "distractor"}
    verdict = verdict_of(tagged(name), "answer", **offered)
    assert (verdict.action, verdict.calls, verdict.call_faults) == (action, (), ())
    assert outcome(tagged(name) + CALL, **offered) == ("call", "wrong_tool")
    assert outcome(tagged(name)) == ("call", "unknown_tool")


@pytest.mark.parametrize(
    ("reply", "fields", "correct"),
    [
        (CALL, {}, None),
        (CALL, {"expected": (OSLO,)}, True),
        (tagged(city="Oslo", days=3), {"expected": (OSLO,)}, True),
        (tagged(city="Oslo", days=9), {"expected": (OSLO,)}, False),
        (CALL + "<tool_call>oops</tool_call>", {"expected": (OSLO,)}, False),
        ("No.", {"expected": (OSLO,)}, False),
        ("It is the moon.", {"answers": ("moon",)}, True),
        ("<think>The moon?</think>The sun.", {"answers": ("moon",)}, False),
        ("It is wet.", {"expected": (OSLO,), "answers": ("wet",)}, True),
    ],
)
def test_correctness(reply, fields, correct):
    assert verdict_of(reply, **fields).correct is correct


def test_unequal_lengths_are_refused():
    with pytest.raises(InterpError, match="1 items and 0 replies"):
        judge_replies([make_item()], [])
