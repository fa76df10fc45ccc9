"""Calls in a request's history, which another agent may have made with other tools."""

import json

import pytest

from interp.tasks import Tool, read_conversations
from interp.verdicts import judge_replies
from tests.verdicts.cases import FakeJudge, user

REFUND = {"type": "function", "function": {"name": "issue_refund"}}
ASKED = user("My kettle leaks.")
DONE = {"role": "assistant", "content": "Billing here."}


def calling(*names):
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in names]
    return {"role": "assistant", "content": "", "tool_calls": calls}


def result(content, name="pass_to_billing", **fields):
    return {"role": "tool", "tool_call_id": name, "content": content, **fields}


def request(*history, reply=DONE, tools=(REFUND,)):
    body = {"messages": [ASKED, *history], **({"tools": tools} if tools else {})}
    return {"request": body, "response": {"choices": [{"message": reply}]}}


@pytest.fixture
def judge(tmp_path):
    def verdicts(*records, **options):
        path = tmp_path / "log.jsonl"
        path.write_text("\n".join(map(json.dumps, records)))
        turns = list(read_conversations(path, turns="all", **options))
        items, replies = [turn.item for turn in turns], [turn.reply for turn in turns]
        return judge_replies(items, replies, judge=FakeJudge("answer"))

    return verdicts


HANDOFF = calling("pass_to_billing"), result('{"agent": "Billing"}')


def test_a_call_that_a_tool_answered_is_unchecked_and_no_fault(judge):
    first, _ = judge(request(*HANDOFF))
    assert first.faults == ()
    assert "pass_to_billing could not be checked" in first.reasons[0]


@pytest.mark.parametrize(
    "results",
    [
        [],
        [result("")],
        [result("Unknown tool: pass_to_billing")],
        [result("pass_to_billing is not a valid tool, try issue_refund.")],
        [result('{"message": "Tool pass_to_billing does not exist"}')],
        [result("There is no tool named pass_to_billing.")],
        [result("Error: 404")],
        [result("Try something else.", is_error=True)],
        [result("ok", name="another_call")],
    ],
)
def test_a_call_that_no_tool_answered_is_still_unknown(judge, results):
    verdicts = judge(request(calling("pass_to_billing"), *results, user("Hello?")))
    assert verdicts[0].faults == ("unknown_tool",)


def test_each_of_two_calls_needs_its_own_result(judge):
    history = calling("pass_to_billing", "fix_kettle"), HANDOFF[1], result("Error", "fix_kettle")
    assert judge(request(*history))[0].call_faults == (None, "unknown_tool")


def test_the_request_that_got_the_call_is_judged_by_its_own_tools(judge):
    own, repeated, _ = judge(request(reply=HANDOFF[0]), request(*HANDOFF))
    assert (own.faults, repeated.faults) == (("unknown_tool",), ())


def test_a_new_call_to_the_earlier_tool_is_unknown(judge):
    assert judge(request(*HANDOFF, reply=HANDOFF[0]))[-1].faults == ("unknown_tool",)


def test_the_tools_of_a_whole_conversation_or_a_catalog_hold_for_every_turn(judge):
    whole = {"messages": [ASKED, *HANDOFF, DONE], "tools": [REFUND]}
    assert judge(whole)[0].faults == ("unknown_tool",)
    assert judge(whole | {"reply": DONE})[0].faults == ("unknown_tool",)
    unlisted = request(*HANDOFF, tools=None)
    assert judge(unlisted, catalog=[Tool("issue_refund")])[0].faults == ("unknown_tool",)
