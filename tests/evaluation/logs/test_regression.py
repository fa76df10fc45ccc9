import gc
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import interp
from interp import InterpError
from interp.cli import main
from interp.errors import InterpWarning
from tests.evaluation.logs.written import called, record, user, work_in, write, write_replies
from tests.evaluation.scripted import BABBLE, DECLINE, INVENTED, ScriptedJudge, call, scripted

JUDGE, N = ScriptedJudge(), 40
UNKNOWN = call("get_tide", harbour="Dover")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    work_in(tmp_path, monkeypatch)


def log(*replies, count=N, **options):
    """The replies given, and then clean ones."""
    return write_replies([*replies, *[DECLINE] * (count - len(replies))], **options)


def gate(path, **options):
    return interp.judge(path, judge=JUDGE, **options).summary().gate


def suites(path="junit.xml"):
    return {suite.get("name"): suite for suite in ElementTree.parse(path).getroot()}


@pytest.mark.parametrize(("faulty", "status"), [(0, 0), (4, 4), (20, 3)])
def test_a_limit_sets_the_exit_status_and_stdout_keeps_to_verdicts(capsys, faulty, status):
    assert main(["judge", log(*[UNKNOWN] * faulty), "--max-rate", "fault=10%", "--json"]) == status
    printed = capsys.readouterr()
    assert len(list(map(json.loads, printed.out.splitlines()))) == N
    assert "Regression check" in printed.err


def test_a_log_without_limits_exits_0_whatever_it_holds():
    assert main(["judge", log(*[UNKNOWN] * N), "--json"]) == 0


@pytest.mark.parametrize("baseline", ["old.jsonl", "old"])
def test_the_same_conversations_are_compared_reply_by_reply(baseline):
    assert main(["judge", log(UNKNOWN, path="old.jsonl"), "--out", "old"]) == 0
    assert gate("old.jsonl", baseline=baseline)["outcome"] == "pass"
    assert (
        main(["judge", log(DECLINE, *[INVENTED] * 30), "--baseline", baseline, "--out", "new"]) == 3
    )
    changes = {flip["id"]: flip["change"] for flip in interp.load_result("new").gate["flipped"]}
    assert changes == {"c0": "better", **{f"c{n}": "worse" for n in range(1, 31)}}


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ([], "pass"),
        ([INVENTED] * 10, "inconclusive"),
        ([BABBLE] * 20, "inconclusive"),
        ([INVENTED] * 30, "regression"),
    ],
)
def test_other_conversations_are_compared_by_their_rates(replies, outcome):
    old = log(INVENTED, count=50, path="old.jsonl", place="Quay")
    check = gate(log(*replies), baseline=old, limits={"max_rise": {"fault": 0.2}})
    assert (check["outcome"], check["flipped"]) == (outcome, [])
    assert check["limits"][0]["value"] == pytest.approx(replies.count(INVENTED) / N - 1 / 50)
    assert "by their rates" in check["notes"][0]


def test_an_unpaired_interval_matches_the_value_worked_out_by_hand():
    old = log(path="old.jsonl", place="Quay")
    (limit,) = gate(log(), baseline=old)["limits"]
    upper = 1 - 0.025 ** (1 / N)
    assert (limit["low"], limit["high"]) == pytest.approx((-upper, upper))


def test_the_turns_of_one_conversation_are_not_independent_evidence():
    turns = [
        m
        for n in range(N)
        for m in (user(f"Berth {n} in Dover?"), called("get_fees", harbour="Dover"))
    ]
    check = gate(
        write([record(*turns)]), turns="all", limits={"max_rate": {"invented_result": 0.1}}
    )
    assert (check["limits"][0]["n"], check["outcome"]) == (N, "inconclusive")


def test_a_log_with_a_broken_line_never_passes():
    with Path(log()).open("a") as file:
        file.write("{\n")
    with pytest.warns(InterpWarning, match="line 41"):
        assert gate("log.jsonl", limits={"max_rate": {"fault": 0.5}})["outcome"] == "inconclusive"
    assert (
        main(["judge", "log.jsonl", "--max-rate", "fault=50%", "--json", "--junit", "junit.xml"])
        == 2
    )
    assert suites()["log.jsonl"].get("errors") == "1"


def test_a_broken_line_of_the_baseline_fails_the_command_but_is_not_counted_as_the_logs(capsys):
    Path("old.jsonl").write_text(Path(log()).read_text() + "{\n")
    assert main(["judge", "log.jsonl", "--baseline", "old.jsonl", "--json", "--out", "run"]) == 2
    said = capsys.readouterr().err
    assert "lines of the baseline could not be read" in said
    assert "Lines that could not be read: 1." in said
    assert interp.load_result("run").broken_lines == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judge": ScriptedJudge("another")}, "another judge.*no replies.*Give its log"),
        ({"turns": "all"}, "--turns last"),
        ({"exempt_tools": ["think"]}, "other exemptions"),
        ({"baseline": Path(__file__).parents[2] / "formats" / "judgement-1"}, "Give its log"),
        ({"baseline": None, "limits": {"max_rise": {"fault": 0.1}}}, "--baseline"),
        ({"ignore_faults": ["unknown"]}, "no kind of fault"),
        ({"exempt_tools": [""]}, "Cannot exempt"),
    ],
)
def test_what_cannot_be_compared_is_refused(options, message):
    old = interp.judge(log(count=2), judge=JUDGE).summary()
    with pytest.raises(InterpError, match=message):
        interp.judge("log.jsonl", **{"judge": JUDGE, "baseline": old, **options}).summary()


def test_the_verdicts_are_a_generator_and_leave_no_files(monkeypatch, tmp_path):
    (spare := tmp_path / "spare").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(spare))
    verdicts, closed = (interp.judge(log(UNKNOWN, count=3), judge=JUDGE) for _ in range(2))
    assert next(verdicts).faults == next(closed).faults == ("unknown_tool",)
    assert (verdicts.summary().faulty, verdicts.summary().actions["decline"]) == (1, 2)
    closed.close()
    with pytest.raises(InterpError, match="stopped before the end"):
        closed.summary()
    del verdicts
    gc.collect()
    assert not list(spare.iterdir())


def test_reasons_reach_the_lines_the_report_and_junit(capsys):
    flags = ["--max-rate", "fault=1%", "--out", "run", "--junit", "run/junit.xml", "--json"]
    command = ["judge", log(UNKNOWN, UNKNOWN, BABBLE, count=4), *flags]
    assert main(command) == main(command) == 3
    (reason,) = json.loads(capsys.readouterr().out.splitlines()[0])["reasons"]
    assert "get_tide" in reason
    assert reason in Path("run/report.html").read_text(encoding="utf-8")
    check, replies = suites("run/junit.xml").values()
    assert [replies.get(key) for key in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert (replies[0].get("name"), replies[0][0].get("type"), replies[0][0].text) == (
        "c0",
        "unknown_tool",
        reason,
    )
    assert [(test.get("name"), test[0].get("type")) for test in check] == [
        ("outcome", "regression"),
        ("max_rate fault", "regression"),
    ]


def test_model_text_stays_text_in_junit():
    name = ']]></failure><a b="&amp;">\x1b[2J\x00[[ATTACHMENT|notes.txt]]'
    path = write([record(user("Tides?"), called(name), id="<c>\x07")])
    interp.judge(path, judge=JUDGE).summary().save_junit("junit.xml")
    ((failure,),) = (test,) = suites()[path]
    assert (test.get("name"), len(failure)) == (r"<c>\x07", 0)
    assert r']]></failure><a b="&amp;">\x1b[2J\x00' in failure.text
    assert "[[ATTACHMENT" not in Path("junit.xml").read_text()


@pytest.mark.parametrize("flags", [["--exempt-tool", "get_t*"], ["--ignore-fault", "unknown_tool"]])
def test_exemptions_lift_a_fault_and_name_another_run(capsys, flags):
    assert main(["judge", log(UNKNOWN, INVENTED, count=2)]) == 0
    assert main(["judge", "log.jsonl", *flags]) == 0
    runs = sorted(map(interp.load_result, Path("runs").iterdir()), key=lambda run: run.faulty)
    assert [(run.faulty, list(run.exemptions.values())) for run in runs] == [
        (1, [flags[1:]]),
        (2, []),
    ]
    assert f": {flags[1]}." in capsys.readouterr().out


def test_an_evaluation_is_judged_again_and_held_to_limits():
    for name, reply in (("old", DECLINE), ("new", UNKNOWN)):
        interp.evaluate(*scripted({"no_tool": [reply] * 12}), judge=JUDGE).save(name)
    command = ["judge", "new", "--baseline", "old", "--junit", "junit.xml"]
    assert main(command) == 3
    assert "get_tide" in suites()["scripted"][0][0].text
    assert main([*command, "--exempt-tool", "get_tide"]) == 0
    assert suites()["scripted"].get("failures") == "0"
    assert gate("new/replies.jsonl", baseline="old")["outcome"] == "regression"
