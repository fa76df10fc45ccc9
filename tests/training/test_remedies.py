import math
from pathlib import Path

import pytest

import interp
from interp.tasks import INDECISIVE_TOOLS
from tests.training.waverer import ABSENT, EASY, HARD, PRESENT, share_of_calls

QUICK = {"steps": 12, "batch_size": 4, "learning_rate": 3e-4, "max_new_tokens": 64}


def test_the_model_wavers(waverer):
    for item, name in ((PRESENT, "tide"), (ABSENT, "tide"), (EASY, "calculator")):
        assert 0.25 < share_of_calls(waverer, item, name) < 0.75


@pytest.mark.parametrize(("lora_rank", "rate"), [(None, 3e-4), (4, 3e-3)])
def test_dpo_teaches_calling_with_the_tool_and_declining_without(
    waverer, tmp_path, lora_rank, rate
):
    options = {**QUICK, "learning_rate": rate, "lora_rank": lora_rank}
    twins = [interp.Item(**vars(item) | {"group": "tide"}) for item in (PRESENT, ABSENT)]
    run = interp.train("dpo", waverer, twins, out=tmp_path, **options)
    assert run.curve[0]["margin"] == pytest.approx(0, abs=1e-4)
    assert share_of_calls(tmp_path, PRESENT, "tide") > 0.75
    assert share_of_calls(tmp_path, ABSENT, "tide") < 0.25
    assert not [path for path in Path(run.checkpoints[-1]).iterdir() if path.is_dir()]


def test_the_nll_weight_adds_that_many_times_the_better_replys_loss(waverer, tmp_path):
    twins = [interp.Item(**vars(item) | {"group": "tide"}) for item in (PRESENT, ABSENT)]
    options = {**QUICK, "steps": 1}
    plain, once, thrice = (
        interp.train("dpo", waverer, twins, out=tmp_path / str(w), nll_weight=w, **options).curve[0]
        for w in (0, 1, 3)
    )
    assert plain["loss"] == pytest.approx(math.log(2), abs=1e-4)
    assert once["loss"] > plain["loss"] + 0.005
    assert thrice["loss"] - plain["loss"] == pytest.approx(3 * (once["loss"] - plain["loss"]), 1e-2)


def test_relign_teaches_the_indecisive_action_and_then_prefers_it(waverer, tmp_path):
    stage = {"sft_steps": 40, "sft_learning_rate": 5e-3, "temperature": 1.2, "group_size": 32}
    run = interp.train("relign", waverer, [PRESENT, ABSENT], out=tmp_path, **QUICK | stage)
    absent = ABSENT.with_tools(INDECISIVE_TOOLS)
    assert share_of_calls(waverer, absent, "ChangeTools") < 0.1
    assert share_of_calls(tmp_path / "sft", absent, "ChangeTools") > 0.5
    assert run.curve[-1]["margin"] > 0.1
    assert run.seconds > interp.load_result(tmp_path / "sft").seconds
    assert share_of_calls(tmp_path, PRESENT.with_tools(INDECISIVE_TOOLS), "tide") > 0.75


def test_kdpo_drops_calls_where_the_model_knows_and_adds_them_where_not(waverer, tmp_path):
    interp.train("kdpo", waverer, [EASY, HARD], out=tmp_path, **QUICK | {"steps": 24})
    assert share_of_calls(tmp_path, EASY, "calculator") < 0.25
    assert share_of_calls(tmp_path, HARD, "calculator") > 0.75


def test_a_call_penalty_cuts_calls_that_the_outcome_reward_keeps(waverer, tmp_path):
    options = {**QUICK, "batch_size": 16, "group_size": 16, "think": False, "temperature": 0.7}
    for name, penalty in (("outcome", 0), ("balanced", 0.2)):
        run = interp.train(
            "grpo", waverer, [EASY], out=tmp_path / name, call_penalty=penalty, **options
        )
    assert run.curve[0]["reward"] <= 1 - 0.2 * run.curve[0]["calls"] + 1e-6
    outcome, balanced = (
        share_of_calls(tmp_path / name, EASY, "calculator") for name in ("outcome", "balanced")
    )
    assert balanced < 0.15 < outcome


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("sft", {"beta": 0.1}, "beta is for dpo"),
        ("sft", {"nll_weight": 1}, "nll_weight is for dpo"),
        ("grpo", {"call_penalty": 0.1}, "tools that run"),
        ("kdpo", {}, "tools that run"),
        ("ppo", {}, "no recipe 'ppo'"),
        ("dpo", {"beta": float("nan")}, "above 0"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(tmp_path, recipe, options, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.train(recipe, "unused", [PRESENT, ABSENT], out=tmp_path, **options)
