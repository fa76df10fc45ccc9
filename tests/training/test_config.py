from dataclasses import asdict, fields

import numpy as np
import pytest

import interp
from interp.storage import to_json_text
from interp.training.config import TrainConfig


def config_of(recipe, **given):
    names = [field.name for field in fields(TrainConfig) if field.name != "recipe"]
    defaults = {name: interp.train.__kwdefaults__[name] for name in names}
    return TrainConfig.with_defaults(recipe, **defaults | given)


def test_values_are_kept_as_given_so_that_a_run_keeps_its_fingerprint():
    given = {"nll_weight": 1, "temperature": 2, "save_every": 5.0, "think": 1, "seed": np.int64(3)}
    kept = asdict(config_of("dpo", **given))
    assert to_json_text({name: kept[name] for name in given}) == to_json_text(given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"steps": 0}, "steps is 0. Use 1 or more."),
        ({"lora_rank": 0}, "lora_rank is 0. Use 1 or more."),
        ({"nll_weight": float("nan")}, "nll_weight is nan. Use 0 or more."),
        ({"learning_rate": 0}, "learning_rate is 0. Use a value above 0."),
        ({"steps": 2.5}, "steps is 2.5. Input should be a valid integer"),
        ({"think": "off"}, "think is the text 'off'. Use False."),
    ],
)
def test_a_bad_value_is_named_with_its_fix(given, message):
    with pytest.raises(interp.InterpError, match=message):
        config_of("dpo", **given)


@pytest.mark.parametrize("lora_rank", [None, 4])
@pytest.mark.parametrize(("group_size", "temperature"), [(None, None), (4, 1.2)])
def test_relign_begins_with_the_sft_run_of_the_same_arguments(lora_rank, group_size, temperature):
    shared = {"lora_rank": lora_rank, "group_size": group_size, "temperature": temperature}
    relign = config_of("relign", sft_steps=7, learning_rate=0.5, nll_weight=1, **shared)
    expected = config_of("sft", steps=7, indecisive=True, sft_steps=0, **shared)
    assert repr(relign.sft_stage(group_size, temperature)) == repr(expected)
    assert config_of("relign", sft_steps=0).sft_stage(None, None) is None


@pytest.mark.parametrize("save_every", [12.5, float("inf")])
def test_checkpoints_may_be_any_distance_apart(save_every):
    assert config_of("sft", save_every=save_every).save_every == save_every


@pytest.mark.parametrize(
    ("name", "unused_in", "used_in"),
    [
        ("turns", "dpo", "kdpo"),
        ("max_new_tokens", "sft", "dpo"),
        ("call_penalty", "sft", "grpo"),
        ("nll_weight", "grpo", "dpo"),
        ("extra_distractors", "dpo", "sft"),
    ],
)
def test_a_setting_may_be_none_only_where_the_recipe_ignores_it(name, unused_in, used_in):
    config = config_of(unused_in, indecisive=None, **{name: None})
    assert getattr(config, name) is None
    with pytest.raises(interp.InterpError, match=f"{name} is None"):
        config_of(used_in, **{name: None})
