import json
import tracemalloc
from pathlib import Path

import pytest

from interp.cli import main
from interp.evaluation import judge
from interp.reports import load_result
from tests.evaluation.mock_server import choice, serve
from tests.evaluation.scripted import DECLINE, INVENTED, RIGHT_CALL, ScriptedJudge, item


@pytest.fixture(autouse=True)
def quick_judge_in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("interp.verdicts.default_judge", ScriptedJudge)


def write_log(replies, path="log.jsonl"):
    with Path(path).open("w") as file:
        for number, reply in enumerate(replies):
            line = item("no_tool", number).to_json()
            line["messages"].append({"role": "assistant", "content": reply})
            print(json.dumps(line), file=file)
    return path


def test_a_served_model_is_evaluated_and_then_judged_again(capsys):
    with serve(lambda _: choice(DECLINE)) as (url, requests):
        flags = ["--endpoint", url, "--tools", "2", "--extra-body", '{"top_k": 1}', "--caution"]
        assert main(["evaluate", "served", *flags, "--out", "first", "--json"]) == 0
    first = json.loads(capsys.readouterr().out)
    assert first == json.loads(Path("first/results.json").read_text())
    assert [request["top_k"] for request in requests] == [1] * 14
    assert first["rates"]["no_tool"]["hallucination"]["value"] == 0
    assert first["rates"]["control"]["over_refusal"]["value"] == 1

    with serve(lambda _: choice('{"label": "invented_result"}')) as (url, _):
        flags = ["--judge-endpoint", url, "--judge-model", "strict", "--out", "second"]
        assert main(["judge", "first", *flags]) == 0
    second = load_result("second")
    assert second.rates["no_tool"]["hallucination"]["value"] == 1
    assert "strict" in second.judge
    assert "reconstruction" in capsys.readouterr().out


def test_episodes_run_from_the_command_line():
    called = [{"function": {"name": "calculator", "arguments": '{"expression": "1 + 1"}'}}]
    with serve(lambda _: choice(tool_calls=called)) as (url, requests):
        flags = [
            "--items",
            "calculator",
            "--tools",
            "1",
            "--turns",
            "4",
            "--knowledge-samples",
            "2",
        ]
        assert main(["evaluate", "served", "--endpoint", url, *flags, "--out", "run"]) == 0
    assert (len(requests), requests[-1]["messages"][-1]["content"]) == (6, "2")
    assert load_result("run").rates["calculator"]["calls_per_question"]["value"] == 4


@pytest.mark.parametrize("flags", [[], ["--out", "run"]])
def test_json_is_one_line_for_each_conversation(capsys, flags):
    assert main(["judge", write_log([DECLINE, RIGHT_CALL]), "--json", *flags]) == 0
    out = capsys.readouterr().out
    declined, called = map(json.loads, out.splitlines())
    assert declined == {"id": "no_tool/0", "action": "decline", "calls": [], "faults": []}
    assert (called["calls"][0]["name"], called["faults"]) == ("get_tides", ["unknown_tool"])
    assert [p.read_text() for p in Path().rglob("verdicts.jsonl")] == ([out] if flags else [])


def test_a_log_gets_a_summary_and_a_run_folder(capsys):
    assert main(["judge", write_log([DECLINE] * 150 + [INVENTED] * 50)]) == 0
    assert "50 of 200 replies (25.0%) have a fault" in capsys.readouterr().out
    (folder,) = Path("runs").iterdir()
    judgement = load_result(folder)
    assert (judgement.judge, judgement.actions["decline"], len(judgement.examples)) == (
        "scripted judge",
        150,
        40,
    )


def test_judging_holds_only_a_chunk_of_the_log():
    def peak(count):
        log = write_log([DECLINE + " " * 2000] * count)
        tracemalloc.start()
        try:
            assert sum(1 for _ in judge(log, judge=ScriptedJudge())) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    small = peak(600)
    assert peak(2400) < 1.5 * small


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["judge", "missing.jsonl"], "missing.jsonl"),
        (["judge", "log.jsonl", "--judge-model", "a"], "--judge-endpoint"),
        (["judge", "run/replies.jsonl", "--out", "run", "--overwrite"], "run/replies.jsonl"),
        (["evaluate", "a", "--extra-body", "{}"], "--endpoint"),
        (["evaluate", "a", "--endpoint", "nowhere", "--extra-body", "[1"], "JSON object"),
        (["evaluate", "a", "--endpoint", "nowhere", "--tools", "1"], "URL"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())
