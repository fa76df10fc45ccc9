"""Near misses get a gate of their own, where there are enough of them and of other absent tools."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest
import torch

import interp
from interp.steering.compiled.probes import Labels
from interp.steering.compiled.prompts import Decisions, fitting_items
from interp.steering.fault_types import ABSENT_TOOL_HALVES
from tests.steering.caller import ROOMY, TURN_START, ExactJudge, items, save_caller


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_caller(tmp_path_factory.mktemp("caller"), width=ROOMY, decision_token=TURN_START)
    return interp.load_model(folder, cache=False)


@pytest.fixture(scope="module")
def train():
    return fitting_items(interp.load_items("simpletoolhallu"), seed=0)[0]


def with_its_own_request(item):
    query = f"tide {Random(int(item.group)).randrange(1000)}" + " please" * ("please" in item.query)
    return replace(item, messages=({"role": "user", "content": query},))


def steer(model, one_in, rivals):
    """There are 100 train tools, and the distractor of one in `one_in` is called a near miss."""
    more = [
        replace(item, id=f"{copy}/{item.id}", group=str(int(item.group) + 100 * copy))
        for item in items()
        for copy in range(5 if item.split == "train" else 1)
    ]
    relabelled = [
        replace(item, condition="near_miss")
        if item.condition == "distractor" and int(item.group) % one_in == 0
        else item
        for item in map(with_its_own_request, more)
    ]
    options = {"formats": (), "max_new_tokens": 24, "judge": ExactJudge()}
    return interp.steer(model, relabelled, rivals=rivals, **options)


def test_two_gates_write_one_vector_and_a_baseline_follows_both(model):
    fix = steer(model, one_in=2, rivals=True)
    assert [part["concern"] for part in fix.card["parts"]] == ["absent tool", "near miss"]
    assert torch.equal(*fix.interventions["steering"].neurons.columns)
    for condition in ("distractor", "near_miss"):
        before, steered, prefilled = (
            sum(t.action == "call" for t in fix.replies[name] if t.item.condition == condition)
            for name in ("no remedy", "steering", "prefill on gate")
        )
        assert max(steered, prefilled) < before / 2
    assert fix.scores["steering"]["calls_lost"] == 0


def test_a_few_near_misses_are_left_to_the_gate_for_absent_tools(model):
    fix = steer(model, one_in=5, rivals=False)
    (gate,) = fix.card["compiled"]["gates"]
    assert (gate["fault"], gate["prompts"]) == ("absent tool", 100)


def test_a_style_is_held_out_whole_and_neither_gate_must_stay_shut_on_the_others_fault(train):
    labels = Labels.of(train, ABSENT_TOOL_HALVES)
    assert not (labels.shut & labels.faults.any(0)).any()
    styles = [item.metadata.get("style") for item in train]
    folds = {pair for pair in zip(styles, labels.folds[0].tolist(), strict=True) if pair[0]}
    assert len(folds) == len({*filter(None, styles)}) > len({fold for _, fold in folds}) == 5


def test_the_first_prompts_drawn_cover_many_sets_of_tools(train):
    rows = [row for row, item in enumerate(train) if item.condition == "near_miss"]
    drawn = Decisions(train, [], None).draw(rows, seed=0)
    assert sorted(drawn) == rows
    assert max(Counter(str(train[row].tools) for row in drawn[:40]).values()) == 3
