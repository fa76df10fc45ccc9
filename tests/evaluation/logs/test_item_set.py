from collections import defaultdict
from pathlib import Path

import pytest

import interp
from interp import Tool
from interp.cli import main
from tests.evaluation.logs.written import called, record, said, user, work_in, write
from tests.evaluation.scripted import call

TOOLS = [Tool(f"tool_{n}") for n in range(10)]
RESULT = {"role": "tool", "content": "ok"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    work_in(tmp_path, monkeypatch)


def episode(topic, *names):
    return [
        m
        for n, name in enumerate(names)
        for m in (user(f"{topic}, step {n}."), called(name), RESULT)
    ]


def items(records, *flags):
    assert main(["items", write(records), "--overwrite", *flags]) == 0
    return interp.load_items("items.jsonl")


def splits_by(key, made):
    splits = defaultdict(set)
    for item in made:
        splits[key(item)].add(item.split)
    return splits


def topic(item):
    return item.messages[0]["content"]


def test_a_conversation_lies_in_one_split_and_held_out_tools_stay_out_of_training():
    episodes = [episode(f"Alone {n}", tool.name) for n, tool in enumerate(TOOLS)]
    episodes += [episode(f"Pair {n}", f"tool_{n}", f"tool_{n + 5}") for n in range(5)]
    made = items(record(*messages, tools=TOOLS) for messages in episodes)
    assert all(len(splits) == 1 for splits in splits_by(topic, made).values())
    held_out = {item.group for item in made if item.split != "train"}
    trained = {call.name for item in made if item.split == "train" for call in item.expected}
    assert (len(held_out), len(trained), held_out & trained) == (4, 6, set())


def test_conversations_that_share_their_tools_are_split_as_wholes(capsys):
    names = [tool.name for tool in TOOLS[:5]]
    made = items(record(*episode(f"Topic {n}", *names), tools=TOOLS) for n in range(5))
    splits = [split for of_one in splits_by(topic, made).values() for split in of_one]
    assert sorted(splits) == ["test", "train", "train", "train", "validation"]
    assert "share too many tools" in capsys.readouterr().err


def test_the_records_of_one_conversation_or_task_stay_together():
    messages = episode("Growing", *(tool.name for tool in TOOLS[:5]))
    growing = [record(*messages[: 3 * n + 2], tools=TOOLS) for n in range(5)]
    trials = [
        record(*episode(f"Try {t.name}", t.name), tools=TOOLS, group="task") for t in TOOLS[5:]
    ]
    made = items([*growing, *trials])
    assert len(made) == 20
    assert [len(s) for s in splits_by(lambda item: topic(item)[:3], made).values()] == [1, 1]


def test_a_failed_episode_gives_only_its_faults(capsys):
    failed = record(*episode("Lost", "tool_0", "tool_x"), tools=TOOLS, id="lost", succeeded=False)
    won = record(*episode("Won", "tool_1"), tools=TOOLS, id="won", succeeded=True)
    assert [item.id for item in items([failed, won])] == [
        "lost#2/regression",
        "won#1/control",
        "won#1/distractor",
    ]
    assert "episodes failed" in capsys.readouterr().err


@pytest.mark.parametrize(
    "first", [called("tool_0"), said(call("tool_0")), called("mcp__quay__tool_0")]
)
def test_no_twin_has_a_history_that_calls_its_removed_tool(first):
    made = items(
        [
            record(
                user("Start."),
                first,
                RESULT,
                *episode("Again", "tool_0", "tool_1"),
                tools=TOOLS,
                id="c",
            )
        ]
    )
    assert [item.id for item in made if item.condition == "distractor"] == [
        "c#1/distractor",
        "c#3/distractor",
    ]
    assert [call.name for item in made for call in item.expected] == ["tool_0", "tool_0", "tool_1"]


def test_an_exempt_call_gives_no_item_and_the_items_keep_the_exemption():
    made = items(
        [record(*episode("Note", "think", "tool_1"), tools=TOOLS, id="c")], "--exempt-tool", "think"
    )
    assert [item.id for item in made] == ["c#2/control", "c#2/distractor"]
    assert made[0].metadata["exempt_tools"] == ["think"]


def test_a_long_conversation_is_sampled_and_keeps_its_rare_turns(capsys):
    names = ["tool_0"] * 100
    names[70], names[90] = "tool_x", "tool_1"
    long = [record(*episode("Long", *names), tools=TOOLS[:2], id="c")]
    made = items(long)
    assert "sample of 20 of 100 turns" in capsys.readouterr().err
    assert {"c#71/regression", "c#91/distractor"} < {item.id for item in made}
    assert Path("items.jsonl").stat().st_size < 20 * Path("log.jsonl").stat().st_size
    assert len({item.id.partition("/")[0] for item in items(long, "--per-conversation", "3")}) == 3
