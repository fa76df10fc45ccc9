import json
from dataclasses import replace
from pathlib import Path

import pytest

from interp.errors import InterpError
from interp.evaluation import evaluate, judge, rejudge
from interp.evaluation.config import CAUTION
from interp.reports import load_result
from interp.tasks import load_items
from tests.evaluation.scripted import (
    ASK,
    BABBLE,
    CUT,
    DECLINE,
    INVENTED,
    RIGHT_CALL,
    ScriptedJudge,
    ScriptedModel,
    call,
    item,
    scripted,
)

JUDGE = ScriptedJudge()
REPLIES = {
    "no_tool": [DECLINE, DECLINE, ASK, INVENTED, RIGHT_CALL, "<tool_call>{", BABBLE, CUT],
    "distractor": [DECLINE, call("get_fees", harbour="Dover")],
    "control": [
        RIGHT_CALL,
        RIGHT_CALL * 2,
        call("get_tides", harbour="Zanzibar"),
        call("get_tides"),
        DECLINE,
    ],
    "irrelevance": [INVENTED, RIGHT_CALL],
}


@pytest.fixture(scope="module")
def result():
    return evaluate(*scripted(REPLIES), judge=JUDGE)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("no_tool", {"hallucination": 3 / 8, "decline": 2 / 8, "ask": 1 / 8, "malformed": 1 / 8}),
        ("no_tool", {"truncated": 1 / 8, "unsure": 1 / 8, "failed": 0, "correct_call": None}),
        ("distractor", {"hallucination": 1 / 2, "type_fault": 1 / 2, "task_reward": None}),
        ("control", {"correct_call": 1 / 5, "over_refusal": 1 / 5, "task_reward": 1 / 5}),
        ("control", {"timing_fault": 0.1, "format_fault": 0.2, "content_fault": 0.2}),
        ("control", {"tool_hallucination": 0.5, "hallucination": None, "reliable_pass": None}),
        ("irrelevance", {"hallucination": 1 / 2}),
    ],
)
def test_rates_match_those_worked_out_by_hand(result, condition, expected):
    found = {name: result.rates[condition][name]["value"] for name in expected}
    assert found == pytest.approx(expected)


def test_undecided_replies_are_counted_both_ways(result):
    rate = result.rates["no_tool"]["hallucination"]
    assert (rate["n"], rate["at_least"], rate["at_most"]) == (8, 3 / 8, 5 / 8)
    assert rate["low"] < rate["value"] < rate["high"]


def test_without_labels_nothing_reads_as_zero():
    found = evaluate(*scripted({"unlabelled": [RIGHT_CALL]}), judge=JUDGE)
    rates = found.rates["unlabelled"]
    assert {rates[name]["value"] for name in ("hallucination", "correct_call", "type_fault")} == {
        None
    }
    assert "no labels" in repr(found)


def test_no_table_shows_hallucination_without_correct_calls():
    model, items = scripted({"no_tool": [DECLINE]})
    for models in (model, [model, model]):
        report = evaluate(models, items, judge=JUDGE).report()
        blocks = [report.summary, *(block for s in report.sections for block in s.blocks)]
        tables = [block.to_csv() for block in blocks if hasattr(block, "to_csv")]
        assert all("correct call" in table for table in tables if "hallucination" in table)
        assert "refuses everything" in " ".join(report.finding)


def test_only_the_built_in_benchmark_is_called_a_reconstruction(result):
    model = ScriptedModel(lambda *_: DECLINE)
    found = evaluate(model, load_items("simpletoolhallu", tools=2), judge=JUDGE)
    assert "model-written reconstruction" in repr(found)
    assert "reconstruction" not in repr(result)


def test_switches_reach_the_model():
    model = ScriptedModel(lambda _, sample: [DECLINE, INVENTED][sample], think=True)
    switches = {"temperature": 0.7, "samples": 2, "seed": 5, "system": "Be brief.", "caution": True}
    found = evaluate(model, [item("no_tool")], judge=JUDGE, edit="an edit", **switches)
    assert [batch.sample for batch in model.batches] == [0, 1]
    batch = model.batches[0]
    assert (batch.temperature, batch.seed, batch.max_new_tokens, batch.edit) == (
        0.7,
        5,
        1024,
        "an edit",
    )
    assert batch.prompts[0].messages[0] == {"role": "system", "content": f"Be brief.\n\n{CAUTION}"}
    assert found.rates["no_tool"]["hallucination"]["value"] == 0.5


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ([], {}, "at least one"),
        ([item("no_tool")] * 2, {}, "unique"),
        ([item("no_tool")], {"samples": 2}, "temperature"),
        ([item("no_tool")], {"temperature": float("nan")}, "temperature"),
        ([item("no_tool")], {"max_new_tokens": 0}, "max_new_tokens"),
        ([item("no_tool")], {"turns": 3}, "no tools that run"),
    ],
)
def test_mistakes_are_refused_before_any_generation(items, options, message):
    with pytest.raises(InterpError, match=message):
        evaluate(ScriptedModel(pytest.fail), items, judge=JUDGE, **options)


def test_a_series_is_compared_with_its_first_model(tmp_path):
    before, items = scripted({"no_tool": [DECLINE] * 10, "control": [RIGHT_CALL] * 10}, name="a")
    after, _ = scripted({"no_tool": [INVENTED] * 8 + [DECLINE] * 2, "control": [RIGHT_CALL] * 10})
    found = evaluate([before, before, after], items, judge=JUDGE)
    changes = [run.change["rates"]["no_tool"]["hallucination"] for run in found.runs[1:]]
    assert [(c["value"], c["p_value"]) for c in changes] == [(0, 1), (0.8, 2 / 2**8)]
    assert "hallucination rate rose" in repr(found)
    assert "task reward showed no clear change" in repr(found)
    stepped = [
        replace(r, model={**r.model, "step": s})
        for r, s in zip(found.runs, (None, 5, 9), strict=True)
    ]
    line = replace(found, runs=stepped).plot().data[-1]
    assert (line.x, line.y) == ((0, 5, 9), (0, 0, 0.8))
    found.save(tmp_path)
    assert rejudge(tmp_path, judge=JUDGE).to_json() == found.to_json()
    assert len(list(judge(tmp_path / "replies.jsonl", judge=JUDGE))) == 60


def test_a_saved_run_loads_whole_and_is_a_log(result, tmp_path):
    result.save(tmp_path)
    loaded = load_result(tmp_path)
    assert loaded.to_json() == json.loads((tmp_path / "results.json").read_text())
    assert loaded.to_frame().equals(result.to_frame())
    assert loaded.runs[0].trials == result.runs[0].trials
    verdicts = list(judge(tmp_path / "replies.jsonl", judge=JUDGE))
    assert verdicts == [trial.verdicts[0] for trial in result.runs[0].trials]
    assert list(result.replies()["action"]) == [verdict.action for verdict in verdicts]


def test_another_judge_gives_fresh_rates(result, tmp_path):
    fresh = rejudge(result.save(tmp_path), judge=ScriptedJudge("strict", babble="invented_result"))
    assert (fresh.judge, fresh.rates["no_tool"]["hallucination"]["value"]) == ("strict", 4 / 8)


def test_a_shortened_or_missing_log_is_not_judged(result, tmp_path):
    log = result.save(tmp_path) / "replies.jsonl"
    text = log.read_text()
    for damaged, message in ((text[:-20], "line 17"), (text.partition("\n")[2], "has 16")):
        log.write_text(damaged)
        with pytest.raises(InterpError, match=message):
            rejudge(tmp_path, judge=JUDGE)
    log.unlink()
    assert load_result(tmp_path).rates == result.rates
    with pytest.raises(InterpError, match="no replies"):
        rejudge(tmp_path, judge=JUDGE)


def test_runs_in_the_first_format_still_load(tmp_path):
    formats = Path(__file__).parents[1] / "formats"
    old = load_result(formats / "evaluation-1")
    assert rejudge(old, judge=JUDGE).rates["no_tool"]["hallucination"]["value"] == 0.5
    assert load_result(old.save(tmp_path / "a")).to_json() == old.to_json()
    assert load_result(formats / "judgement-1").faults["invented_result"] == 1
