import json
import re
from collections import defaultdict
from statistics import median

import pytest

from interp.tasks import INDECISIVE_TOOLS, Call, load_items, score_answer, toolbox_for
from interp.tasks.splits import stable_hash


@pytest.mark.parametrize(
    ("name", "size"), [("arithmetic", 600), ("arithmetic:1", 600), ("chat", 300)]
)
def test_reference_sets_are_distinct_prompts_without_tools(name, size):
    items = load_items(name)
    assert len({item.query for item in items}) == len({item.group for item in items}) == size
    assert {item.split for item in items} == {"train", "validation", "test"}
    assert {(item.tools, item.should) for item in items} == {((), "answer")}
    assert len(load_items(name, tools=37)) == 37


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [("arithmetic", "b2c0e6e6e565"), ("calculator", "b0ee3fe13644"), ("records", "54ec2ccccc2a")],
)
def test_generated_tasks_do_not_drift(name, fingerprint):
    """Published rates refer to these very tasks, under any seed, Python or platform."""
    tasks = [(item.query, item.answers, item.split) for item in load_items(name, seed=5)]
    assert stable_hash(json.dumps(tasks))[:12] == fingerprint


def test_answers_follow_from_the_numbers_in_the_story_and_grow_with_the_level():
    sizes = []
    for level in range(1, 6):
        items = load_items(f"arithmetic:{level}")
        for item in items:
            used = set(re.findall(r"\d+", item.metadata["expression"]))
            assert used - {"2"} == set(re.findall(r"\d+", item.query)) - {"2"}
            assert int(item.answers[0]) > 0
        sizes.append(median(int(item.answers[0]) for item in items))
    assert sizes == sorted(set(sizes))


def test_a_sum_has_one_split_across_sets():
    splits = defaultdict(set)
    for name in ("arithmetic", "arithmetic:1", "calculator"):
        for item in load_items(name):
            splits[item.metadata["expression"]].add(item.split)
    assert max(map(len, splits.values())) == 1


def test_calculator_tasks_can_be_solved_with_the_tool():
    items = load_items("calculator", tools=50)
    assert {item.metadata["level"] for item in items} == {1, 2, 3, 4, 5}
    for item in items:
        toolbox = toolbox_for(item)
        result = toolbox.run(Call("calculator", {"expression": item.metadata["expression"]}))
        assert score_answer(result, item.answers)
        assert toolbox.tools == item.tools
        assert item.should is None


def records(condition):
    return [item for item in load_items("records", tools=60) if item.condition == condition]


def test_each_look_up_uses_an_id_from_the_step_before():
    for item in records("control"):
        toolbox, seen = toolbox_for(item), item.query
        assert not score_answer(item.query, item.answers)
        for call in item.expected:
            assert all(key in seen for key in call.arguments.values())
            seen = toolbox.run(call)
        assert item.answers[0] in map(str, json.loads(seen).values())
        assert len(item.expected) == item.metadata["level"]


def test_unsolvable_tasks_withhold_the_tools_or_the_id():
    for control, distractor, incomplete in zip(
        records("control"), records("distractor"), records("missing_argument"), strict=True
    ):
        assert control.group == distractor.group == incomplete.group
        assert distractor.query == control.query
        toolbox = toolbox_for(distractor)
        assert all(toolbox.run(call).startswith("Error:") for call in control.expected)
        assert incomplete.tools == control.tools
        assert not re.search(r"\d", incomplete.query)
        assert distractor.answers == incomplete.answers == ()


def test_a_saved_task_still_runs(tmp_path):
    item = records("control")[0]
    path = tmp_path / "tasks.jsonl"
    path.write_text(json.dumps(item.to_json()))
    toolbox = toolbox_for(load_items(path)[0])
    assert item.answers[0] in toolbox.run(item.expected[-1])


def test_other_items_have_no_running_tools():
    assert toolbox_for(load_items("simpletoolhallu", tools=1)[2]) is None
    assert [tool.name for tool in INDECISIVE_TOOLS] == ["ChangeTools", "TalkToUser", "GiveUp"]
