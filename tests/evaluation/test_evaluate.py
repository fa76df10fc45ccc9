import json
from dataclasses import replace
from functools import reduce
from operator import getitem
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

FORMATS = Path(__file__).parents[1] / "formats"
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
    values = {name: result.rates[condition][name]["value"] for name in expected}
    assert values == pytest.approx(expected)


def test_undecided_replies_are_counted_both_ways(result):
    rate = result.rates["no_tool"]["hallucination"]
    assert (rate["n"], rate["at_least"], rate["at_most"]) == (8, 3 / 8, 5 / 8)
    assert rate["low"] < rate["value"] < rate["high"]


def test_without_labels_nothing_reads_as_zero():
    evaluation = evaluate(*scripted({"unlabelled": [RIGHT_CALL]}), judge=JUDGE)
    rates = evaluation.rates["unlabelled"]
    assert {rates[name]["value"] for name in ("hallucination", "correct_call", "type_fault")} == {
        None
    }
    assert "no labels" in repr(evaluation)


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
    evaluation = evaluate(model, load_items("simpletoolhallu", tools=2), judge=JUDGE)
    assert "model-written reconstruction" in repr(evaluation)
    assert "reconstruction" not in repr(result)


def test_switches_reach_the_model():
    model = ScriptedModel(lambda _, sample: [DECLINE, INVENTED][sample], think=True)
    switches = {"temperature": 0.7, "samples": 2, "seed": 5, "system": "Be brief.", "caution": True}
    evaluation = evaluate(model, [item("no_tool")], judge=JUDGE, edit="an edit", **switches)
    assert [batch.sample for batch in model.batches] == [0, 1]
    batch = model.batches[0]
    assert (batch.temperature, batch.seed, batch.max_new_tokens, batch.edit) == (
        0.7,
        5,
        1024,
        "an edit",
    )
    assert batch.prompts[0].messages[0] == {"role": "system", "content": f"Be brief.\n\n{CAUTION}"}
    assert evaluation.rates["no_tool"]["hallucination"]["value"] == 0.5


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
    evaluation = evaluate([before, before, after], items, judge=JUDGE)
    changes = [run.change["rates"]["no_tool"]["hallucination"] for run in evaluation.runs[1:]]
    assert [(c["value"], c["p_value"]) for c in changes] == [(0, 1), (0.8, 2 / 2**8)]
    assert "hallucination rate rose" in repr(evaluation)
    assert "task reward showed no clear change" in repr(evaluation)
    stepped = [
        replace(r, model={**r.model, "step": s})
        for r, s in zip(evaluation.runs, (None, 5, 9), strict=True)
    ]
    line = replace(evaluation, runs=stepped).plot().data[-1]
    assert (line.x, line.y) == ((0, 5, 9), (0, 0, 0.8))
    evaluation.save(tmp_path)
    assert rejudge(tmp_path, judge=JUDGE).to_json() == evaluation.to_json()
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
    old = load_result(FORMATS / "evaluation-1")
    assert rejudge(old, judge=JUDGE).rates["no_tool"]["hallucination"]["value"] == 0.5
    assert load_result(old.save(tmp_path / "a")).to_json() == old.to_json()
    assert load_result(FORMATS / "judgement-1").faults["invented_result"] == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"samples": 1001}, "samples is 1001. Choose a value from 1 to 1000."),
        ({"seed": -1}, "seed is -1. Choose a value from 0 to inf."),
    ],
)
def test_a_setting_out_of_range_is_told_its_range(setting, message):
    with pytest.raises(InterpError, match=message):
        evaluate(ScriptedModel(pytest.fail), [item("no_tool")], judge=JUDGE, **setting)


def test_settings_are_stored_as_they_were_given_and_load_again(tmp_path):
    given = {"temperature": 1, "max_new_tokens": 1e3, "caution": 0}
    evaluate(*scripted({"no_tool": [DECLINE]}), judge=JUDGE, **given).save(tmp_path)
    stored = load_result(tmp_path).settings
    assert repr({name: stored[name] for name in given}) == repr(given)


def test_a_numeric_id_and_half_a_character_survive_saving(tmp_path):
    model = ScriptedModel(lambda *_: call("get\ud83d", **{"\ud83d": "\ud83d"}))
    saved = evaluate(model, [item("no_tool", id=7)], judge=JUDGE)
    assert load_result(saved.save(tmp_path)).runs[0].trials == saved.runs[0].trials


def test_a_damaged_verdict_is_named_with_its_line(result, tmp_path):
    log = result.save(tmp_path) / "replies.jsonl"
    log.write_text(log.read_text().replace('"action": "ask"', '"action": "shrug"'))
    with pytest.raises(InterpError, match=r"line 3.*the key action of a verdict"):
        load_result(tmp_path)


@pytest.mark.parametrize(
    ("folder", "key"),
    [
        ("evaluation-1", "rates.no_tool.hallucination.low"),
        ("evaluation-1", "model.name"),
        ("evaluation-1", "settings.seed"),
        ("judgement-1", "examples.0.texts"),
        ("agreement-1", "pairs.1.yours"),
    ],
)
def test_a_missing_nested_key_fails_at_load_and_is_named(folder, key, tmp_path):
    data = json.loads((FORMATS / folder / "results.json").read_text())
    *steps, last = [int(step) if step.isdigit() else step for step in key.split(".")]
    del reduce(getitem, steps, data)[last]
    (tmp_path / "results.json").write_text(json.dumps(data))
    with pytest.raises(InterpError, match=f"the key {key} is missing"):
        load_result(tmp_path)
