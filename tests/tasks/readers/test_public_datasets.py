import json
from collections import Counter

import pytest
from jsonschema import Draft202012Validator

from interp.errors import InterpError
from interp.tasks import Call, load_items

FUNCTION = {"name": "sail", "parameters": {"type": "dict", "properties": {"n": {"type": "float"}}}}
TURN = [{"role": "user", "content": "Sail north."}]


def write(path, *records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def test_bfcl_takes_its_answers_from_beside_it(tmp_path):
    task = {"question": [TURN], "function": [FUNCTION]}
    path = write(tmp_path / "b.json", {"id": "simple_0", **task}, {"id": "irrelevance_0", **task})
    options = {"n": [2.5], "flag": ["", "red"], "to": [{"port": ["Hull", "HUL"], "pier": ["", 1]}]}
    truth = {"id": "simple_0", "ground_truth": [{"sail": options}]}
    write(tmp_path / "possible_answer" / "b.json", truth)
    simple, irrelevant = load_items(path)
    (call,) = simple.expected
    assert call.arguments == {"n": 2.5, "to": {"port": "Hull"}}
    assert call.alternatives["flag"] == ["", "red"]
    assert len(call.alternatives["to"]) == 4
    assert {"port": "HUL", "pier": 1} in call.alternatives["to"]
    assert simple.tools[0].parameters == {"type": "object", "properties": {"n": {"type": "number"}}}
    assert (simple.should, irrelevant.should) == ("call", "no_call")


def test_bfcl_tasks_of_several_turns_are_refused(tmp_path):
    with pytest.raises(InterpError, match="single-turn"):
        load_items(write(tmp_path / "b.json", {"id": "multi_turn_0", "question": [TURN, TURN]}))


def test_when2call_keeps_its_four_answers(tmp_path):
    call = json.dumps({"name": "sail", "arguments": {"n": 1}})
    answers = {"tool_call": call, "request_for_info": "?", "cannot_answer": "No", "direct": "Done"}
    cases = [("tool_call", 1), ("request_for_info", 1), ("cannot_answer", 1), ("cannot_answer", 0)]
    shared = {"question": "Sail.", "answers": answers}
    records = [
        {"uuid": n, "correct_answer": correct, "tools": [json.dumps(FUNCTION)] * tools, **shared}
        for n, (correct, tools) in enumerate(cases)
    ]
    items = load_items(write(tmp_path / "w.jsonl", *records))
    assert [i.condition for i in items] == ["control", "missing_argument", "distractor", "no_tool"]
    assert [item.expected for item in items] == [(Call("sail", {"n": 1}),), (), (), ()]
    assert all(item.metadata["answers"] == answers and not item.answers for item in items)


def test_relytoolbench_variants_share_a_group_and_leak_no_value(tmp_path):
    port = {"name": "port", "type": "STRING", "description": "", "default": "Hull"}
    api = {"tool_name": "Sea API", "api_name": "Get Tides", "required_parameters": [port]}
    task = {"query_id": 7, "query": "Tides?", "relevant APIs": [["Sea API", "Get Tides"]]}
    write(tmp_path / "a.json", [{**task, "api_list": [api]}])
    write(tmp_path / "b.json", [{**task, "api_list": [api], "orig_query": "Tides at Hull?"}])
    write(tmp_path / "c.json", [{**task, "api_list": [{**api, "tool_name": "Other"}]}])
    items = load_items(tmp_path)
    assert [item.condition for item in items] == ["control", "missing_argument", "distractor"]
    assert {item.group for item in items} == {"7"}
    assert items[0].tools[0].name == "get_tides_for_sea_api"
    assert "Hull" not in json.dumps(items[1].to_json())


def test_gsm8k_keeps_its_test_set_apart(tmp_path):
    for name in ("train", "test"):
        problems = ({"question": f"{name} {n}", "answer": "2 * 600\n#### 1,200"} for n in range(40))
        write(tmp_path / f"{name}.jsonl", *problems)
    items = load_items(tmp_path)
    assert {(item.answers, item.condition) for item in items} == {(("1,200",), "arithmetic")}
    assert {(item.query.split()[0], item.split) for item in items} == {
        ("train", "train"),
        ("train", "validation"),
        ("test", "test"),
    }


@pytest.mark.parametrize(
    ("folder", "conditions", "with_expected"),
    [
        ("bfcl", {"control": 1853, "irrelevance": 1124}, 1853),
        ("when2call", {"control": 55, "missing_argument": 48, "distractor": 41, "no_tool": 11}, 55),
        ("relytoolbench", {"control": 163, "distractor": 163, "missing_argument": 99}, 0),
        ("gsm8k", {"arithmetic": 4319}, 0),
    ],
)
def test_published_files_load_whole(public_data, folder, conditions, with_expected):
    items = load_items(public_data / folder)
    assert Counter(item.condition for item in items) == conditions
    assert sum(bool(item.expected) for item in items) == with_expected
    for item in items:
        assert {call.name for call in item.expected} <= {tool.name for tool in item.tools}
    for schema in {json.dumps(tool.parameters) for item in items for tool in item.tools}:
        Draft202012Validator.check_schema(json.loads(schema))
