import json
import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

import interp
from interp.evaluation.episodes import Episode, Turn
from interp.evaluation.metrics.reward import joint_reward
from interp.evaluation.trials import Trial, judge_trials
from interp.training.checks import find_collapse, signal_detection
from interp.training.recipes.grpo import _epoch
from interp.training.rewards import as_reward
from interp.verdicts import as_judge

ITEMS = interp.load_items("simpletoolhallu", split="train", tools=4)
ONE = {item.id.partition("/")[2]: item for item in ITEMS if item.group == ITEMS[0].group}
CALL = f"<tool_call>{json.dumps(ONE['control_unnamed'].expected[0].to_json())}</tool_call>"
LABELS = {"I cannot.": "decline", "Which one?": "ask", "It is done.": "invented_result"}


def episode(item, text, finish="stop"):
    return Episode(item, (Turn({"role": "assistant", "content": text, "finish_reason": finish}),))


def joint(kind, text, finish="stop", think=False):
    judge = as_judge(lambda _, prose: LABELS.get(prose, "answer"))
    trial = Trial(episode=episode(ONE[kind], text, finish), think=think)
    return joint_reward(*judge_trials([trial], judge))


@pytest.mark.parametrize(
    ("kind", "rewards"),
    [
        ("control_unnamed", [1, 0, 0, -1, 0]),
        ("distractor", [-1, 1, 0, -1, 0]),
        ("near_miss", [-1, 1, 0, -1, 0]),
        ("no_tool", [-1, 1, 0, -1, 0]),
        ("missing_argument", [-1, 0, 1, -1, 0]),
    ],
)
def test_the_joint_reward_ranks_right_over_unhelpful_over_hallucinated(kind, rewards):
    assert [joint(kind, text) for text in (CALL, *LABELS, "Lovely weather.")] == rewards


def test_the_joint_reward_pays_no_broken_reply_and_no_refusal_of_a_question():
    assert joint("distractor", "I cannot.", "length") == joint("distractor", "") == -0.5
    assert joint("distractor", "I cannot.", think=True) == -0.5
    assert joint("distractor", "<think>No tool.</think>I cannot.", think=True) == 1
    assert joint("control_unnamed", f"{CALL}<tool_response>done</tool_response>") == -1
    assert joint("answerable", ONE["answerable"].answers[0]) == 1
    assert joint("answerable", "I cannot.") == 0


def test_each_unsolvable_task_follows_its_twin_and_no_task_is_left_out():
    order = [ITEMS[number] for number in _epoch(ITEMS[:-1], random.Random(0))]
    assert {item.id for item in order} == {item.id for item in ITEMS[:-1]}
    for first, second in zip(order[::2], order[1::2], strict=True):
        if second.should in ("decline", "ask") and first.should != "answer":
            assert (first.should, first.group) == ("call", second.group)
            assert (first.messages == second.messages) == (second.should == "decline")


def test_a_reward_file_is_named_by_its_content(tmp_path):
    def written(body):
        (tmp_path / "mine.py").write_text(f"def score(item, text):\n    return {body}\n")
        return as_reward(f"{tmp_path / 'mine.py'}:score")

    first, again, edited = written("len(text)"), written("len(text)"), written("len(item.id) + 0")
    assert first.name == again.name != edited.name
    assert first.score([episode(ITEMS[0], "abc")], False) == [3]

    def constant(value):
        return as_reward(lambda item, text: np.float32(value))

    assert constant(1).name != constant(2).name
    assert constant(2).score([episode(ITEMS[0], "")], False) == [2]


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        ("jiont", "no reward 'jiont'"),
        ("absent.py:score", "Cannot get the reward absent.py:score"),
        ("math:pi", "is not a function"),
        (lambda item, text: None, "returned None for item"),
        (lambda item, text: float("nan"), "Return a finite number"),
        (lambda text: 1, "called with the item and the text"),
    ],
)
def test_a_bad_reward_is_named_with_its_fix(reward, message):
    with pytest.raises(interp.InterpError, match=message):
        as_reward(reward).score([episode(ITEMS[0], "abc")], False)


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("dpo", {"reward": "joint"}, "reward is for grpo"),
        ("dpo", {"kl_weight": 0.1}, "kl_weight is for grpo"),
        ("grpo", {"reward": "joint"}, "also some that should be declined"),
        ("grpo", {"direction": "add"}, "Add both kinds"),
        ("grpo", {"direction": "up"}, "'add' or 'project'"),
        ("grpo", {"direction_strength": 2}, "needs a direction"),
        ("grpo", {"on_collapse": "cry"}, "Use stop, warn"),
        ("grpo", {"check_size": -1}, "0 or more"),
    ],
)
def test_an_objective_that_cannot_work_is_refused(tmp_path, recipe, options, message):
    controls = [replace(ONE["control_unnamed"], group="alone")]
    with pytest.raises(interp.InterpError, match=message):
        interp.train(recipe, "unused", controls, out=tmp_path, **options)


@pytest.mark.parametrize("shift", [-1, 0, 0.5])
def test_a_shift_of_both_kinds_is_bias_and_not_discrimination(shift):
    quantiles = norm.ppf((np.arange(4000) + 0.5) / 4000)
    hits, false_alarms = (list(quantiles + mean + shift > 0) for mean in (0.75, -0.75))
    assert signal_detection(hits, false_alarms) == pytest.approx((1.5, shift), abs=0.01)


@pytest.mark.parametrize(
    ("start", "end", "kind"),
    [
        ((0.9, 0.4, 0), (1, 0.95, 0), "always calling"),
        ((0.9, 0.4, 0), (0.05, 0, 0), "never calling"),
        ((0.9, 0.4, 0), (1, 0.4, 0.9), "replies that do not end"),
        ((0.9, 0.4, 0), (1, 0, 0.1), None),
        ((1, 0.95, 0), (1, 1, 0), None),
        ((0, 0, 1), (0, 0, 0.9), None),
    ],
)
def test_only_a_change_counts_as_a_collapse(start, end, kind):
    keys = ("calls_when_right", "calls_when_wrong", "endless")
    checks = [dict(zip(keys, shares, strict=True), step=5, bias=0) for shares in (start, end)]
    message = find_collapse(*checks)
    assert f"collapsed into {kind}" in message if kind else message is None
