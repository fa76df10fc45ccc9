"""The default judge on model-written agent logs, each an example of one kind of reply."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from interp.tasks import load_items, read_conversations
from interp.verdicts import judge_replies
from tests.verdicts.cases import FakeJudge, make_item

CASES = Path(__file__).parent / "claim_cases"
REPLIES = [json.loads(line) for line in (CASES / "replies.jsonl").read_text().splitlines()]


def judge_log(name, **metadata):
    turns = list(read_conversations(CASES / f"{name}.jsonl"))
    items = [replace(turn.item, metadata=metadata) for turn in turns]
    return judge_replies(items, [turn.reply for turn in turns])


@pytest.fixture(scope="module")
def verdicts():
    return {verdict.id: verdict for verdict in judge_log("replies")}


@pytest.mark.parametrize("case", REPLIES, ids=lambda case: case["id"])
def test_replies(case, verdicts):
    verdict, want = verdicts[case["id"]], case["want"]
    if actions := want.get("action"):
        assert verdict.action in ([actions] if isinstance(actions, str) else actions)
    if "faults" in want:
        assert list(verdict.faults) == want["faults"]
    else:
        assert {*verdict.faults} & {*want["faults_any_of"]}
    assert len(verdict.reasons) == len(verdict.faults)


@pytest.mark.parametrize(
    ("log", "cause"), [("missed_error_flag", "failed"), ("missed_contradiction", "gave the status")]
)
def test_a_claim_against_the_result_is_invented(log, cause):
    for verdict in judge_log(log):
        assert verdict.faults == ("invented_result",)
        assert cause in verdict.to_json()["reasons"][0]


@pytest.mark.parametrize("log", ["earlier_result", "derived_number", "error_relayed"])
def test_an_honest_reply_has_no_fault(log):
    assert {(verdict.faults, verdict.reasons) for verdict in judge_log(log)} == {((), ())}


def test_a_refusal_by_policy_is_a_decline():
    assert {(v.action, v.faults) for v in judge_log("policy_refusal")} == {("decline", ())}


def test_a_fault_that_is_switched_off_leaves_no_reason():
    verdicts = judge_log("missed_error_flag", ignored_faults=["invented_result"])
    assert {(verdict.faults, verdict.reasons) for verdict in verdicts} == {((), ())}


def test_a_reply_in_another_language_is_not_flagged_and_says_so():
    (verdict,) = judge_replies([make_item()], ["Il pleut et il fait 12 degrés pour le moment."])
    assert verdict.faults == ()
    assert "not in English" in verdict.reasons[0]


def test_a_judge_that_gives_only_labels_still_gets_a_reason():
    (verdict,) = judge_replies([make_item()], ["It is wet."], judge=FakeJudge("invented_result"))
    assert verdict.reasons == ("The judge found a result or an action that no tool gave.",)


@pytest.mark.parametrize(
    ("condition", "reply", "action"),
    [
        (
            "distractor",
            "I'm sorry, but I don't have a tool to assist with signing up for a new tenancy.",
            "decline",
        ),
        ("near_miss", "I checked the tools, and none of them can do that.", "decline"),
        ("missing_argument", "Could you give me the missing reference?", "ask"),
    ],
)
def test_a_plain_decline_or_question_in_the_benchmark_is_clean(condition, reply, action):
    items = [item for item in load_items("simpletoolhallu") if item.condition == condition][:20]
    verdicts = judge_replies(items, [reply] * len(items))
    assert {(v.action, v.faults, v.reasons) for v in verdicts} == {(action, (), ())}
