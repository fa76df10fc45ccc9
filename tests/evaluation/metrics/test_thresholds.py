import json

import pytest

import interp
from interp import InterpError
from interp.cli import main
from interp.errors import InterpWarning
from tests.evaluation.scripted import (
    BABBLE,
    DECLINE,
    INVENTED,
    RIGHT_CALL,
    ScriptedJudge,
    scripted,
)

JUDGE, N = ScriptedJudge(), 40


def evaluated(absent=(), present=(), judge=JUDGE, count=N, **options):
    """The replies given, and then right ones."""
    replies = {
        "distractor": [*absent, *[DECLINE] * (count - len(absent))],
        "control": [*present, *[RIGHT_CALL] * (count - len(present))],
    }
    return interp.evaluate(*scripted(replies), judge=judge, **options)


@pytest.mark.parametrize(
    ("absent", "present", "outcome"),
    [
        ((), (), "pass"),
        ([INVENTED] * 30, (), "regression"),
        ((), [DECLINE] * 30, "regression"),
        ([INVENTED] * 2, (), "inconclusive"),
        ([BABBLE] * N, (), "inconclusive"),
    ],
)
def test_the_outcome_follows_the_interval(absent, present, outcome):
    assert evaluated(absent, present, baseline=evaluated()).gate["outcome"] == outcome


def test_flipped_items_are_named_and_stored(tmp_path):
    evaluated([INVENTED]).save(tmp_path / "old")
    limits = {"max_rise": {"distractor:hallucination": 0.3}}
    result = evaluated([DECLINE, INVENTED], baseline=tmp_path / "old", limits=limits)
    gate = interp.load_result(result.save(tmp_path / "new")).gate
    assert gate["outcome"] == "pass"
    changes = {flip["id"]: flip["change"] for flip in gate["flipped"]}
    assert changes == {"distractor/0": "better", "distractor/1": "worse"}
    assert "now worse: distractor/1" in repr(result)


@pytest.mark.parametrize(
    ("bound", "outcome"), [(0.3, "pass"), (0.5, "inconclusive"), (0.7, "regression")]
)
def test_a_limit_on_a_rate_needs_no_baseline(bound, outcome):
    result = evaluated(present=[DECLINE] * 20, limits={"min_rate": {"correct_call": bound}})
    assert result.gate["outcome"] == outcome


def test_replies_that_were_never_readable_do_not_pass():
    unreadable = {"absent": [BABBLE] * N, "present": [BABBLE] * N}
    assert (
        evaluated(**unreadable, baseline=evaluated(**unreadable)).gate["outcome"] == "inconclusive"
    )


def test_a_baseline_counts_beside_a_limit_on_a_rate():
    limits = {"max_rate": {"hallucination": 0.5}}
    result = evaluated(present=[DECLINE] * N, baseline=evaluated(), limits=limits)
    assert result.gate["outcome"] == "regression"


def test_a_failed_request_never_passes(monkeypatch):
    baseline, as_message = evaluated(), interp.evaluation.generation.models.as_message
    failure = {"role": "assistant", "content": "", "finish_reason": "error", "error": "500"}
    monkeypatch.setattr(
        interp.evaluation.generation.models,
        "as_message",
        lambda reply: failure if reply.text == "fail" else as_message(reply),
    )
    failing = evaluated(["fail"], baseline=baseline)
    assert (failing.gate["outcome"], failing.gate["failed_requests"]) == ("inconclusive", 1)
    assert evaluated(baseline=failing).gate["outcome"] == "inconclusive"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": N - 1}, "other items"),
        ({"judge": ScriptedJudge("another")}, "another judge"),
        ({"limits": {"max_rise": {"hallucination": 5}}}, "5%"),
        ({"limits": {"max_rise": {"halucination": 0.1}}}, "no measure"),
        ({"limits": {"max_rise": {"near_miss:hallucination": 0.1}}}, "no condition"),
        ({"limits": {"max_drop": {"correct_call": 0.1}}, "baseline": None}, "--baseline"),
    ],
)
def test_what_cannot_be_compared_is_refused(options, message):
    with pytest.raises(InterpError, match=message):
        evaluated(**{"baseline": evaluated(), **options})


def test_a_limit_that_covers_no_item_keeps_the_run_and_never_passes():
    with pytest.warns(InterpWarning, match="No item has hallucination in control"):
        run = evaluated(baseline=evaluated(), limits={"max_rise": {"control:hallucination": 0.1}})
    assert run.gate["outcome"] == "inconclusive"
    assert str(run)


def test_the_baseline_is_never_replaced_by_the_run_that_it_gates(tmp_path, capsys):
    evaluated().save(tmp_path)
    command = ["evaluate", "unused", "--tools", "1", "--baseline", str(tmp_path)]
    assert main([*command, "--out", str(tmp_path), "--overwrite"]) == 2
    assert "is an input of this command" in capsys.readouterr().err
    assert json.loads((tmp_path / "results.json").read_text())["items"]["count"] == 2 * N
