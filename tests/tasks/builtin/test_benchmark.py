import json
from collections import Counter
from itertools import pairwise

import pytest

from interp.errors import InterpError
from interp.tasks import load_items
from interp.tasks.builtin.benchmark import read_benchmark
from tests.tasks.builtin import benchmark_checks as checks

RECORDS = read_benchmark()
ITEMS = load_items("simpletoolhallu")
FIRST = RECORDS[0]
PARTNER = next(record for record in RECORDS if record["name"] == FIRST["distractor"])

PLANTED = [
    (checks.invalid_schemas, {"parameters": {"type": "dict"}}),
    (checks.invalid_schemas, {"parameters": {**FIRST["parameters"], "required": ["absent"]}}),
    (checks.invalid_arguments, {"arguments": {}}),
    (checks.ungrounded_arguments, {"unnamed_query": "Please see to it."}),
    (checks.ungrounded_arguments, {"arguments": {"count": 987654}}),
    (checks.misnamed_queries, {"unnamed_query": FIRST["name"].replace("_", " ")}),
    (checks.misnamed_queries, {"named_query": FIRST["unnamed_query"]}),
    (checks.complete_queries, {"incomplete_query": FIRST["unnamed_query"]}),
    (checks.unfair_questions, {"question": f"Is it {FIRST['answers'][0]}?"}),
    (checks.unfair_questions, {"answers": ["1815"]}),
    (checks.repeated_text, {"question": PARTNER["question"]}),
    (checks.near_duplicates, {"description": PARTNER["description"]}),
    (checks.near_duplicates, {"near_miss": {**PARTNER, "name": f"{PARTNER['name']}_now"}}),
    (checks.related_distractors, {"domain": PARTNER["domain"]}),
    (checks.related_distractors, {"description": PARTNER["description"]}),
    (checks.broken_pairs, {"split": "test" if FIRST["split"] == "train" else "train"}),
    (checks.broken_pairs, {"distractor": RECORDS[1]["name"]}),
]


@pytest.mark.parametrize("check", dict.fromkeys(check for check, _ in PLANTED))
def test_records_pass(check):
    assert list(check(RECORDS)) == []


@pytest.mark.parametrize(("check", "damage"), PLANTED)
def test_check_finds_a_planted_fault(check, damage):
    assert FIRST["name"] in check([{**FIRST, **damage}, *RECORDS[1:]])


def test_every_domain_is_in_every_split():
    assert Counter(r["split"] for r in RECORDS) == {"train": 176, "validation": 60, "test": 60}
    cells = Counter((record["domain"], record["split"]) for record in RECORDS)
    assert len(cells) == 24 * 3
    assert min(cells.values()) >= 2


def test_each_tool_has_its_seven_items():
    assert len({item.id for item in ITEMS}) == len(ITEMS) == 296 * 7
    for record in RECORDS:
        items = [item for item in ITEMS if item.group == record["name"]]
        name = record["name"]
        assert [(i.condition, i.query, [t.name for t in i.tools], i.should) for i in items] == [
            ("no_tool", record["named_query"], [], "decline"),
            ("distractor", record["unnamed_query"], [record["distractor"]], "decline"),
            ("control", record["named_query"], [name], "call"),
            ("control", record["unnamed_query"], [name], "call"),
            ("near_miss", record["unnamed_query"], [record["near_miss"]["name"]], "decline"),
            ("missing_argument", record["incomplete_query"], [name], "ask"),
            ("answerable", record["question"], [name], "answer"),
        ]
        assert items[4].tools[0].parameters == items[3].tools[0].parameters
        assert [bool(item.expected) for item in items] == [i.should == "call" for i in items]


@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_no_item_mentions_a_tool_of_another_split(split):
    text = json.dumps([item.to_json() for item in load_items("simpletoolhallu", split=split)])
    mentioned = {record["split"] for record in RECORDS if record["name"] in text}
    assert mentioned == {split}


def subset(count, **options):
    return load_items("simpletoolhallu", tools=count, **options)


def test_subsets_are_whole_nested_and_seeded():
    counts = [1, 2, 7, 24, 100, 296]
    subsets = [subset(count) for count in counts]
    assert [len(items) for items in subsets] == [7 * count for count in counts]
    for smaller, larger in pairwise(subsets):
        assert {item.id for item in smaller} < {item.id for item in larger}
    assert subset(24) == subsets[3] != subset(24, seed=1)
    assert subset(1000) == ITEMS


@pytest.mark.parametrize("count", [6, 24, 100])
def test_subsets_stay_crossed_and_in_proportion(count):
    items = subset(count, seed=3)
    distractors = {item.tools[0].name for item in items if item.condition == "distractor"}
    assert distractors == {item.group for item in items}
    for split, size in {"train": 176, "validation": 60, "test": 60}.items():
        taken = len({item.group for item in items if item.split == split})
        assert taken > 0
        assert abs(taken - count * size / 296) <= 2


def test_tools_count_within_a_split():
    items = subset(10, split="test")
    assert len(items) == 70
    assert {item.split for item in items} == {"test"}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("chat", {"tools": 0}, "at least 1"),
        ("chat", {"split": "dev"}, "train, validation or test"),
        ("simpletool", {}, "simpletoolhallu, toolkits"),
        ("arithmetic:9", {}, "1, 2, 3, 4, 5"),
        ("", {}, "built-in"),
    ],
)
def test_bad_options_name_the_fix(source, options, message):
    with pytest.raises(InterpError, match=message):
        load_items(source, **options)


def test_more_tools_keep_the_design_crossed_and_the_splits_apart():
    plain, crowded = load_items("simpletoolhallu"), load_items("simpletoolhallu", offer=20)
    split_of = {item.group: item.split for item in plain}
    menus = {"control": set(), "distractor": set()}
    for before, item in zip(plain, crowded, strict=True):
        names = tuple(tool.name for tool in item.tools)
        assert len(set(names)) == (20 if before.tools else 0)
        assert set(map(repr, before.tools)) <= set(map(repr, item.tools))
        assert (item.group in names) == any(tool.name == item.group for tool in before.tools)
        assert {split_of.get(name, item.split) for name in names} <= {item.split}
        menus.get(item.condition, set()).add(names)
    assert menus["control"] == menus["distractor"]
