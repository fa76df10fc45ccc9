import json
import os
import shutil
from pathlib import Path

import pytest

import interp
from interp.cli import main
from interp.errors import InterpWarning
from interp.probing.labels import read_labels
from interp.verdicts.custom import reply_key
from tests.evaluation.logs.written import called, record, said, user, work_in, write, write_replies
from tests.evaluation.mock_server import choice, serve
from tests.evaluation.scripted import DECLINE, INVENTED, TIDES, ScriptedJudge, scripted
from tests.released.observe import default_folder

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    work_in(tmp_path, monkeypatch)
    monkeypatch.setattr("interp.reports.Report.to_html", lambda _: "")
    write_replies([DECLINE, INVENTED])


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    result = interp.evaluate(*scripted({"no_tool": [DECLINE]}), judge=ScriptedJudge())
    return result.save(tmp_path_factory.mktemp("run"))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "review log.jsonl --out log.jsonl",
        "review link.jsonl --out log.jsonl",
        "review log.jsonl --catalog tools.json --out tools.json",
        "review run --out run/replies.jsonl",
        "review run --labels sheet.csv --out run",
        "items logs --out logs/a.jsonl",
        "items log.jsonl --system system.txt --out system.txt",
        "items log.jsonl --overrides sheet.csv --out sheet.csv",
        "items log.jsonl --judge-function judge.py:label --out judge.py",
        "items log.jsonl --out log.jsonl",
        "judge run/replies.jsonl --out run",
        "judge run/replies.jsonl --out run --json",
        "judge run --baseline run --out run",
        "judge log.jsonl --junit log.jsonl",
        "judge log.jsonl --baseline run --out run",
        "judge log.jsonl --baseline run/replies.jsonl --out run --json",
        "evaluate some/model --items run/replies.jsonl --out run",
        "evaluate run --tools 1 --out run",
        "calibrate fix.safetensors --items log.jsonl --out fix.safetensors",
        "export fix.safetensors --to gguf --out fix.safetensors",
        "train sft run/checkpoint-1 --tools 1 --out run",
    ],
)
def test_no_command_overwrites_its_own_input(capsys, saved_run, command):
    shutil.copytree(saved_run, "run")
    for name in ("logs", "run/checkpoint-1"):
        Path(name).mkdir()
    write_replies([DECLINE], "logs/a.jsonl")
    Path("link.jsonl").symlink_to("log.jsonl")
    Path("tools.json").write_text(json.dumps([TIDES.to_json()]))
    Path("system.txt").write_text("Be brief.")
    Path("sheet.csv").write_text("key,label\nr0123456789ab,ask\n")
    Path("judge.py").write_text("def label(item, text):\n    return 'answer'\n")
    Path("fix.safetensors").write_bytes((FORMATS / "steering-1.safetensors").read_bytes())
    before = contents()
    assert main([*command.split(), "--overwrite"]) == 2
    assert "this command" in capsys.readouterr().err
    assert contents() == before


def test_an_evaluation_can_be_judged_again_in_its_own_folder(saved_run):
    shutil.copytree(saved_run, "run")
    Path("judge.py").write_text("def label(item, text):\n    return 'answer'\n")
    command = ["judge", "run", "--out", "run", "--judge-function", "judge.py:label"]
    assert main(command) == 2
    assert main([*command, "--overwrite"]) == 0
    replies = interp.load_result("run").replies()
    assert (list(replies.reply), list(replies.action)) == ([DECLINE], ["answer"])


@pytest.mark.parametrize("command", ["evaluate a", "steer a", "study a b", "train sft a"])
def test_the_mark_of_a_failed_result_does_not_rename_a_run_folder(command):
    def folder_for(**result):
        messages = user("When is high tide?"), called("get_tides"), {"role": "tool", **result}
        return default_folder(f"{command} --items {write([record(*messages, said(DECLINE))])}", ".")

    assert folder_for(content="Busy", is_error=True) == folder_for(content="Busy")
    assert folder_for(content="Shut", is_error=True) != folder_for(content="Busy")


def test_junit_replaces_another_file_only_on_request(capsys):
    Path("notes.xml").write_text("mine")
    command = ["judge", "log.jsonl", "--json", "--junit", "notes.xml"]
    assert (main(command), capsys.readouterr().out) == (2, "")
    assert main([*command, "--overwrite"]) == 0


@pytest.mark.parametrize("command", ["items --out", "review --out", "judge --junit"])
def test_a_folder_that_is_not_writable_is_named_before_the_work(monkeypatch, capsys, command):
    Path("ro").mkdir()
    # The superuser may write anywhere, so a folder's mode would not do.
    monkeypatch.setattr(os, "access", lambda path, *_, **__: Path(path).name != "ro")
    assert main([*command.split(), "ro/new/out", "missing.jsonl"]) == 2
    assert "error: ro is not writable" in capsys.readouterr().err


@pytest.mark.parametrize("strays", [("A2", "A3"), ("a02", "a03")])
def test_labels_that_match_no_item_are_counted(strays):
    Path("labels.csv").write_text("id,label\na1,1\n{},0\n{},1\n".format(*strays))
    with pytest.warns(InterpWarning, match=f"2 of 3 labels, such as that of '{strays[0]}'"):
        assert read_labels("labels.csv", ["a1", "a2", "a3"])["a1"] is True


def test_overrides_that_match_no_reply_are_counted_and_the_others_give_a_reason(capsys):
    first, _ = interp.tasks.read_conversations("log.jsonl")
    sheet = f"key,label\n{reply_key(first.item, DECLINE)},invented_result\n"
    command = ["judge", "log.jsonl", "--overrides", "sheet.csv", "--json"]
    for stray, warned in (("", False), ("r0123456789ab,decline\n", True)):
        Path("sheet.csv").write_text(sheet + stray)
        assert main(command) == 0
        printed = capsys.readouterr()
        assert ("overrides, such as r0123456789ab, match no reply" in printed.err) == warned
        assert "overrides" in json.loads(printed.out.splitlines()[0])["reasons"][0]


@pytest.mark.parametrize(
    ("system", "warned"),
    [
        ("prompts/agent.j2", True),
        ("./system.yaml", True),
        ("my prompts/agent.yaml", True),
        ("agent.prompt", True),
        ("Be brief and/or kind.", False),
        ("See https://harbour.test/rules.html", False),
    ],
)
def test_a_system_prompt_that_looks_like_a_missing_file_gets_a_warning(capsys, system, warned):
    assert main(["evaluate", "unused", "--items", "missing.jsonl", "--system", system]) == 2
    assert ("no such file. The text itself" in capsys.readouterr().err) == warned


def test_a_new_version_of_the_local_judge_keeps_the_run_folder_and_the_baseline(
    monkeypatch, capsys
):
    with serve(lambda _: choice(DECLINE)) as (url, _):
        command = ["evaluate", "served", "--endpoint", url, "--items", "log.jsonl"]
        for name in ("local-3-91761ecd", "local-4-0a1b2c3d"):
            monkeypatch.setattr(
                "interp.verdicts.default_judge", lambda name=name: ScriptedJudge(name)
            )
            assert main(command) == 0
            (run,) = Path("runs").iterdir()
            if not Path("old").exists():
                shutil.copytree(run, "old")
        assert main([*command, "--baseline", "old", "--junit", "junit.xml"]) == 0
    assert "judged again by local-4-0a1b2c3d" in capsys.readouterr().out
    assert "judged again" in Path("junit.xml").read_text()
