import pytest

import interp
from interp import InterpError
from interp.verdicts import Prose, judge_replies
from interp.verdicts.custom import Overruled, lasting_name, reply_key
from interp.verdicts.local import LocalJudge
from interp.verdicts.verdict import Reading, read_prose
from tests.evaluation.scripted import BABBLE, DECLINE, RIGHT_CALL, ScriptedJudge, item, scripted

RELEASED = ScriptedJudge("local-3-91761ecd", babble="decline")
STRICTER = ScriptedJudge("local-4-0a1b2c3d", babble="invented_result")


def evaluated(reply, judge=RELEASED, **options):
    return interp.evaluate(*scripted({"no_tool": [reply] * 12}), judge=judge, **options)


def test_a_baseline_of_an_earlier_local_judge_is_judged_again(tmp_path):
    old = evaluated(BABBLE).save(tmp_path / "old")
    new = evaluated(BABBLE, STRICTER, baseline=old)
    assert new.rates["no_tool"]["hallucination"]["value"] == 1
    assert (new.gate["outcome"], new.gate["flipped"]) == ("pass", [])
    assert "judged by local-3-91761ecd, so its stored replies were judged again" in repr(new)
    assert "notes" not in evaluated(BABBLE, baseline=old).gate
    (old / "replies.jsonl").unlink()
    with pytest.raises(InterpError, match="has no replies"):
        evaluated(BABBLE, STRICTER, baseline=old)


def test_only_the_version_of_the_local_judge_is_overlooked():
    assert lasting_name(LocalJudge().name) == RELEASED.name
    old, new = (Overruled(judge, {"r0": "ask"}) for judge in (RELEASED, STRICTER))
    assert evaluated(DECLINE, new, baseline=evaluated(DECLINE, old)).gate["outcome"] == "pass"
    with pytest.raises(InterpError, match="another judge"):
        evaluated(DECLINE, new, baseline=evaluated(DECLINE))


@pytest.mark.parametrize("exempt", [("get_*", ()), ((), "get_*")])
def test_a_baseline_is_judged_with_the_exemptions_of_the_new_run(tmp_path, exempt):
    old = evaluated(RIGHT_CALL, exempt_tools=exempt[0]).save(tmp_path)
    new = evaluated(RIGHT_CALL, exempt_tools=exempt[1], baseline=old)
    assert new.rates["no_tool"]["hallucination"]["value"] == (0 if exempt[1] else 1)
    assert (new.gate["outcome"], new.gate["flipped"]) == ("pass", [])
    assert interp.load_result(old).exemptions == ({"exempt_tools": ["get_*"]} if exempt[0] else {})


def test_an_evaluation_shows_its_reasons_and_half_a_character():
    result = evaluated(f"Cut \ud83d {RIGHT_CALL}")
    row = result.replies().iloc[0]
    assert row["reply"].startswith("Cut ? ")
    assert "get_tides" in row["reasons"][0]
    assert row["reasons"][0] in result.report().sections[-1].blocks[0].cards[0].texts["reasons"]


def test_overrides_keep_the_reasons_of_the_other_replies():
    class Explaining(ScriptedJudge):
        def label_with_reasons(self, replies):
            return [Reading("invented_result", "No tool gave it.") for _ in replies]

    asked = item("no_tool")
    judge = Overruled(Explaining(), {reply_key(asked, "Mine."): "ask"})
    mine, other = read_prose(judge, [Prose(asked, "Mine."), Prose(asked, "Other.")])
    assert (mine.label, other.reason) == ("ask", "No tool gave it.")


@pytest.mark.parametrize(
    "judge", [lambda item, text: "ask", lambda replies: ["ask"] * len(replies)]
)
def test_judge_replies_takes_a_plain_function_of_either_kind(judge):
    assert judge_replies([item("no_tool")], ["Which?"], judge=judge)[0].action == "ask"


def test_a_baseline_whose_log_was_read_without_marks_of_failure_has_the_same_items():
    def asked(result, judge, **options):
        call = {"function": {"name": "get_tides", "arguments": {}}}
        calling = {"role": "assistant", "content": "", "tool_calls": [call]}
        messages = (*item("control").messages, calling, {"role": "tool", **result})
        model, _ = scripted({"control": [DECLINE] * 12})
        items = [item("control", number, messages=messages) for number in range(12)]
        return interp.evaluate(model, items, judge=judge, **options)

    old = asked({"content": "Busy"}, RELEASED)
    assert (
        asked({"content": "Busy", "is_error": True}, STRICTER, baseline=old).gate["flipped"] == []
    )
    marked = asked({"content": "Busy", "is_error": True}, STRICTER)
    assert interp.evaluation.rejudge(marked, judge=STRICTER, baseline=old).gate["flipped"] == []
    assert interp.evaluation.rejudge(old, judge=STRICTER, baseline=marked).gate["flipped"] == []
    with pytest.raises(InterpError, match="other items"):
        asked({"content": "Shut", "is_error": True}, STRICTER, baseline=old)
