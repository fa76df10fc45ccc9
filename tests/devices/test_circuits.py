"""The analyses of circuits come to the same result on two devices as on the CPU."""

from copy import deepcopy

import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import interp
from interp.engine import Edit, Gate, Window
from interp.steering.intervention import Intervention
from tests.circuits.checker import checker_items, says_sorry
from tests.circuits.plain import OTHER, PROMPTS, TOKEN, network_of
from tests.circuits.test_explain import with_one_part
from tests.devices.conftest import real_devices, spread
from tests.devices.simulated import simulated_devices
from tests.engine.tiny import WIDTH
from tests.families.scripted import compiled_steering
from tests.steering.caller import TEMPLATE, items
from tests.steering.reasoner import reasoner

ITEMS = checker_items(2)
REPLYING = {"max_new_tokens": 1, "judge": says_sorry}
CLOSE = {"atol": 1e-3, "rtol": 1e-3}

pytestmark = pytest.mark.filterwarnings("ignore::interp.errors.InterpWarning")


def two_devices():
    return real_devices() if torch.cuda.is_available() else simulated_devices()


def load_twice(network, tokenizer, order=slice(None)):
    """The model on two devices, and the same model on the CPU."""
    with two_devices() as devices:
        placed = spread(deepcopy(network), *devices[order])
        on_devices = interp.load_model(placed, tokenizer, cache=False)
    return on_devices, interp.load_model(deepcopy(network), tokenizer, cache=False)


def short_prompted():
    network, tokenizer = network_of("qwen2")
    tokenizer.chat_template = TEMPLATE
    return network, tokenizer


@pytest.fixture(scope="module")
def models():
    """Every test shares them, because a model's self-check is slow on simulated devices."""
    return load_twice(*short_prompted())


def run_twice(function, models):
    """The CPU's turn is outside the simulation, which slows every operation."""
    with two_devices():
        actual = function(models[0])
    return actual, function(models[1])


def leaves(data, path=""):
    """Every value by its path, apart from the names of devices."""
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            if key != "device":
                yield from leaves(value, f"{path}/{key}")
    else:
        yield path, data


def assert_same(actual, expected):
    ours, theirs = (dict(leaves(result.to_json())) for result in (actual, expected))
    assert ours == {
        path: pytest.approx(value, abs=1e-3, rel=1e-3) if isinstance(value, float) else value
        for path, value in theirs.items()
    }
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame(), **CLOSE)


def explain_hooked_fix(model):
    """The gate is on the first device and its edit on the second."""
    gate = Gate(layer=0, weight=torch.eye(WIDTH)[0], bias=100.0)
    edit = Edit(layer=2, vector=torch.linspace(-5, 5, WIDTH), window=Window(1), gate=gate)
    fix = with_one_part(compiled_steering(model), interventions={"steering": Intervention([edit])})
    return interp.explain(model, ITEMS[1], steering=fix, **REPLYING)


def explain_compiled_fix(model):
    fix = compiled_steering(model)
    fix = with_one_part(fix, interventions=fix.interventions)
    return interp.explain(model, ITEMS[1], steering=fix, **REPLYING)


ANALYSES = {
    "logit_lens": lambda model: interp.logit_lens(model, ITEMS),
    "attribute": lambda model: interp.attribute(model, PROMPTS, token=TOKEN, against=OTHER),
    "attention": lambda model: interp.attention(model, ITEMS),
    "explain a hooked fix": explain_hooked_fix,
    "explain a compiled fix": explain_compiled_fix,
    "attribution_patching": lambda model: interp.attribution_patching(model, ITEMS, confirm=1),
    "ablate_heads": lambda model: interp.ablate_heads(
        model, [(0, 1), (2, 3)], ITEMS, random_sets=1, **REPLYING
    ),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_an_analysis_is_the_same(name, models):
    assert_same(*run_twice(ANALYSES[name], models))


def test_checkpoints_are_compared_wherever_the_second_one_lies(models):
    network, tokenizer = short_prompted()
    for weight in network.parameters():
        weight += 0.02 * torch.randn_like(weight)
    swapped, on_cpu = load_twice(network, tokenizer, order=slice(None, None, -1))
    expected = interp.compare_components(models[1], on_cpu, ITEMS[1::2], confirm=1)
    for tuned in (swapped, on_cpu):
        with two_devices():
            actual = interp.compare_components(models[0], tuned, ITEMS[1::2], confirm=1)
        assert_same(actual, expected)


def test_the_choice_point_is_the_same():
    actual, expected = run_twice(
        lambda model: interp.choice_point(model, items()[1:2], max_new_tokens=12, cuts=3, forks=1),
        load_twice(*reasoner()),
    )
    assert expected.replies[0]["other"]["changed"]
    assert_same(actual, expected)


def test_inner_sites_and_mean_differences_are_the_same(models):
    def read(model):
        sites = ["head_values", "head_out", "attn_pattern", "mlp_neurons", "logits"]
        return [
            model.capture(PROMPTS, sites),
            model.capture(PROMPTS, sites, position="all", layers=[-1, 0]),
            model.capture(ITEMS[:1], sites, position="query"),
            interp.mean_difference(model, ITEMS[:2], ITEMS[2:], layer=-1, position="query"),
        ]

    assert_close(*run_twice(read, models), **CLOSE)
