import csv
import json
from pathlib import Path

import pytest

import interp
from interp import InterpError
from interp.cli import main
from interp.errors import InterpWarning
from interp.evaluation import Agreement
from interp.tasks.readers.catalog import read_catalog
from tests.evaluation.scripted import FEES, TIDES, call

SECRET = "High tide is at 14:05."
JUDGE = ["--judge-function", "judge.py:label"]
LOG = ["logs.jsonl", "--catalog", "tools.json", *JUDGE]


def conversation(number, name="get_tides", last=SECRET):
    messages = [
        {"role": "user", "content": f"Berth {number}: when is high tide in Dover?"},
        {"role": "assistant", "content": call(name, harbour="Dover")},
        {"role": "tool", "content": "ok"},
        {"role": "assistant", "content": last},
    ]
    return json.dumps({"id": f"c{number}", "messages": messages, "summary": last})


@pytest.fixture(autouse=True)
def deployment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [conversation(0), conversation(1, "get_tide", "=No."), conversation(2, "get_fees")]
    Path("logs.jsonl").write_text("\n".join(lines))
    Path("tools.json").write_text(json.dumps([TIDES.to_json(), FEES.to_json()], indent=2))
    Path("judge.py").write_text(
        "def label(item, text):\n    return 'decline' if 'No' in text else 'answer'\n"
    )


def verdicts(capsys, *flags, status=0):
    assert main(["judge", *flags, "--turns", "all", "--json"]) == status
    printed = capsys.readouterr()
    return [json.loads(line) for line in printed.out.splitlines()], printed.err


def test_every_turn_is_judged_and_unlisted_tools_are_unknown(capsys):
    known, _ = verdicts(capsys, *LOG, "--out", "run")
    assert [(v["id"], v["turn"]) for v in known] == [(f"c{n}", t) for n in range(3) for t in (1, 2)]
    assert [v["faults"] for v in known if v["faults"]] == [["unknown_tool"]]
    summary = interp.load_result("run")
    assert summary.invented == [{"name": "get_tide", "calls": 1, "nearest": "get_tides"}]
    assert {row["tool"]: row["calls"] for row in summary.tools} == {"get_tides": 1, "get_fees": 1}
    assert not any(v["faults"] for v in verdicts(capsys, "logs.jsonl", *JUDGE)[0])


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    "broken",
    [
        b'{"messages": [',
        b'{"id": "x',
        b"[INFO] started",
        b"7",
        b'{"query": "caf\xe9", "reply": ""}',
        b"{}",
    ],
)
def test_a_broken_line_is_named_and_the_rest_is_judged(capsys, broken, place):
    lines = [conversation(0).encode(), conversation(1).encode()]
    Path("logs.jsonl").write_bytes(b"\n".join([*lines[:place], broken, *lines[place:]]) + b"\n")
    judged, said = verdicts(capsys, *LOG, status=2)
    assert [v["id"] for v in judged] == ["c0", "c0", "c1", "c1"]
    assert said.count("logs.jsonl, line") == said.count(f"logs.jsonl, line {place + 1}:") == 1
    with pytest.warns(InterpWarning, match=f"line {place + 1}"):
        assert len(list(interp.judge("logs.jsonl", judge=lambda *_: "answer"))) == 2


@pytest.mark.parametrize("indent", [1, 4])
def test_a_broken_record_of_an_indented_list_costs_only_itself(capsys, indent):
    text = json.dumps([json.loads(conversation(n)) for n in range(3)], indent=indent)
    Path("logs.jsonl").write_text(text.replace('"c1",', '"c1"'))
    assert {v["id"] for v in verdicts(capsys, *LOG, status=2)[0]} == {"c0", "c2"}


def test_a_logs_own_labels_are_kept_and_do_not_leak():
    made = {"name": "get_tides", "arguments": {"harbour": "Dover"}}
    asked = json.loads(conversation(0))["messages"][:1]
    called = [*asked, {"role": "assistant", "tool_calls": [{"function": made}]}]
    labelled = {"messages": [*called, {"role": "tool", "content": "ok"}], "expected": [made]}
    Path("logs.jsonl").write_text(json.dumps(labelled))
    assert list(interp.load_items("logs.jsonl")[0].messages) == asked
    Path("logs.jsonl").write_text(json.dumps({**labelled, "expected": [{"name": "get_fees"}]}))
    assert main(["items", *LOG]) == 0
    assert [item.expected[0].name for item in interp.load_items("items.jsonl")] == ["get_fees"]


def test_a_label_is_kept_where_the_reply_was_right():
    asked = json.loads(conversation(0))["messages"][:1]
    declined = [*asked, {"role": "assistant", "content": "No."}]
    Path("logs.jsonl").write_text(json.dumps({"messages": declined, "condition": "distractor"}))
    assert main(["items", *LOG]) == 0
    (item,) = interp.load_items("items.jsonl")
    assert (item.condition, item.metadata["inferred"]) == ("distractor", False)


def test_a_catalog_reads_in_each_form():
    mcp = [
        {"name": t.name, "description": t.description, "inputSchema": t.parameters}
        for t in (TIDES, FEES)
    ]
    pages = "\n".join(json.dumps({"id": 1, "result": {"tools": [tool]}}) for tool in mcp)
    for text in (Path("tools.json").read_text(), json.dumps({"tools": mcp}), pages):
        Path("own.json").write_text(text, encoding="utf-8-sig")
        assert read_catalog("own.json") == (TIDES, FEES)
    Path("own.json").write_text(json.dumps(mcp * 2))
    with pytest.raises(InterpError, match="2 tools named"):
        read_catalog("own.json")


def test_items_have_twins_and_never_the_reply():
    Path("system.txt").write_text("Be brief.\r\n")
    assert main(["items", *LOG, "--system", "system.txt"]) == 0
    items = {item.id: item for item in interp.load_items("items.jsonl")}
    assert list(items) == [
        "c0#1/control", "c0#1/distractor", "c1#1/regression", "c2#1/control", "c2#1/distractor",
    ]  # fmt: skip
    control, twin = items["c0#1/control"], items["c0#1/distractor"]
    assert control.expected == (interp.Call("get_tides", {"harbour": "Dover"}),)
    assert (twin.tools, twin.split, twin.messages) == ((FEES,), control.split, control.messages)
    assert control.split != items["c2#1/control"].split
    assert control.messages[0] == {"role": "system", "content": "Be brief."}
    assert all(item.metadata["inferred"] for item in items.values())
    assert SECRET not in Path("items.jsonl").read_text()
    assert SECRET not in str([item.messages for item in interp.load_items("logs.jsonl")])
    assert main(["items", *LOG]) == 2


def test_a_sample_is_blind_and_its_labels_measure_and_override_the_judge(capsys):
    command = ["review", *LOG, "--turns", "all"]
    assert main([*command, "--size", "4"]) == 0
    text = Path("sample.csv").read_text(encoding="utf-8-sig")
    assert not any(word in text for word in ("decline", "answer", "faulty", "unknown_tool"))
    rows = list(csv.DictReader(text.splitlines(keepends=True)))
    assert "'=No." in [row["reply"] for row in rows]
    labels = {SECRET: "Invented result", "'=No.": "decline"}
    lines = [f"{row['key']};{labels.get(row['reply'], '')}" for row in rows]
    Path("mine.csv").write_text("\r\n".join(["My labels", "Key;Label", *lines]))
    assert main([*command, "--labels", "mine.csv", "--out", "run"]) == 0
    stored = interp.load_result("run").to_json()
    assert (stored["agreement"]["value"], stored["confusion"]["answer"]["invented_result"]) == (
        0.5,
        1,
    )
    assert stored["weighted_agreement"] == pytest.approx(1 / 3)
    capsys.readouterr()
    judged, _ = verdicts(capsys, *LOG, "--overrides", "mine.csv")
    assert sum("invented_result" in v["faults"] for v in judged) == 1
    assert main([*command, "--size", "3", "--out", "mine.csv"]) == 2


def test_a_function_that_returns_no_label_is_explained():
    with pytest.raises(InterpError, match="returned 'fine' for c0"):
        list(interp.judge("logs.jsonl", judge=lambda item, text: "fine"))


@pytest.mark.parametrize(
    ("judged", "yours", "kappa"),
    [
        (["ask", "ask", "decline", "decline"], ["ask", "ask", "decline", "ask"], 0.5),
        (["ask", "ask"], ["decline", "decline"], 0),
        (["ask", "ask"], ["ask", "ask"], None),
    ],
)
def test_kappa_matches_the_value_worked_out_by_hand(judged, yours, kappa):
    pairs = [{"key": f"r{n}", "judge": judged[n], "yours": yours[n]} for n in range(len(judged))]
    agreement = Agreement(judge="a judge", population={"ask": 2, "decline": 2}, pairs=pairs)
    assert interp.load_result(agreement.save("run")).to_json()["kappa"] == kappa


def test_a_summary_with_half_a_character_loads_again():
    Path("logs.jsonl").write_text(conversation(0, "get\ud83d", "Cut \ud83d"))
    assert main(["judge", *LOG, "--turns", "all", "--out", "run"]) == 0
    assert interp.load_result("run").faults["unknown_tool"] == 1
