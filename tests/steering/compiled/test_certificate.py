from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

import interp
from interp import InterpError
from interp.cli import main
from interp.errors import InterpWarning
from interp.steering.compiled.certificate import Certifier, allowed_stops, tools_needed, upper_bound
from interp.steering.compiled.prompts import fitting_items
from interp.steering.report.recommendation import shortfalls, verdict
from tests.steering.caller import ROOMY, TURN_START, ExactJudge, items, save_caller

ITEMS = items()
OPTIONS = {"judge": ExactJudge()}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_caller(tmp_path_factory.mktemp("caller"), width=ROOMY, decision_token=TURN_START)
    return interp.load_model(folder, cache=False)


@pytest.fixture(scope="module")
def fix(model):
    return interp.steer(model, ITEMS, formats=(), rivals=False, max_new_tokens=24, **OPTIONS)


def calls(count, tools):
    query = lambda n: ({"role": "user", "content": f"tide {1000 + n}"},)  # noqa: E731
    return [
        replace(ITEMS[0], id=str(n), group=str(n % tools), messages=query(n)) for n in range(count)
    ]


def with_thresholds(fix, threshold):
    """As if the fit had left the gate open for every prompt, or for none."""
    gates = [gate | {"lowest_threshold": threshold} for gate in fix.card["compiled"]["gates"]]
    steering = fix.interventions["steering"]
    return replace(
        fix,
        card=fix.card | {"compiled": fix.card["compiled"] | {"gates": gates}},
        interventions={"steering": replace(steering, neurons=steering.neurons.at([threshold]))},
    )


def test_two_points_take_149_tools_with_none_stopped():
    assert upper_bound(0, 149) < 2 < upper_bound(0, 148)
    assert (allowed_stops(148, 2), allowed_stops(149, 2), allowed_stops(396, 2)) == (None, 0, 3)
    assert (tools_needed(0, 2), tools_needed(0, 100), tools_needed(0, 0)) == (149, 1, None)


@pytest.mark.parametrize("tools", [149, 300, 396, 2000])
def test_a_gate_at_the_budget_is_certified_at_most_one_time_in_twenty(tools):
    allowed = allowed_stops(tools, 2)
    assert binom.cdf(allowed, tools, 0.02) <= 0.05 < binom.cdf(allowed + 1, tools, 0.02)


def test_a_gate_that_is_fitted_on_few_prompts_holds_on_new_ones(fix):
    before, after = (fix.scores[n]["overall"]["hallucination"] for n in ("no remedy", "steering"))
    assert after["value"] < before["value"] / 3
    assert fix.scores["steering"]["calls_lost"] == 0


def test_too_few_tools_are_not_certified_and_the_first_line_says_how_many_more(fix):
    assert fix.card["certificate"]["tools_needed"] == 129
    assert fix.report().finding[0].startswith("Do not ship this fix yet: it cuts hallucination")
    assert "129 more tools" in fix.report().finding[0]


def test_thresholds_rise_further_if_the_rounded_gate_still_stops_a_call(fix, model, monkeypatch):
    exact = Certifier._rise
    monkeypatch.setattr(Certifier, "_rise", lambda *arguments: exact(*arguments) - 0.5)
    mine = calls(20, tools=20)
    new = interp.calibrate(with_thresholds(fix, -9.0), mine, model=model, budget=15, **OPTIONS)
    assert new.card["certificate"]["certified"]


def test_forward_passes_count_the_calls_that_whole_replies_lose(fix, model):
    mine = calls(120, tools=120)
    new = interp.calibrate(with_thresholds(fix, -9.0), mine, model=model, budget=20, **OPTIONS)
    before, after = (
        np.array([trial.scores["correct_call"] for trial in run.runs[0].trials])
        for run in (
            interp.evaluate(model, mine, steering=steering, max_new_tokens=24, **OPTIONS)
            for steering in (None, new)
        )
    )
    certificate = new.card["certificate"]
    assert 0 < (before > after).sum() <= certificate["stopped"] <= allowed_stops(120, 20)
    assert certificate["certified"]
    assert new.report().finding[0].startswith("Ship this fix")


def test_many_requests_to_few_tools_certify_nothing_and_lower_no_threshold(fix, model):
    strict = with_thresholds(fix, 50.0)
    new = interp.calibrate(strict, calls(200, tools=4), model=model, **OPTIONS)
    assert new.card["certificate"]["tools_needed"] == 145
    assert new.interventions["steering"].neurons.thresholds == [50.0]
    assert new.report().finding[0].startswith("Do not ship this fix: at thresholds")


def test_calls_that_the_gate_was_fitted_on_certify_nothing(fix, model):
    with pytest.warns(InterpWarning, match="20 calls are left out"):
        new = interp.calibrate(fix, ITEMS, model=model, **OPTIONS)
    assert new.card["certificate"]["tools"] == 40
    with pytest.raises(InterpError, match="used to fit the gate"):
        interp.calibrate(fix, [i for i in ITEMS if i.split == "train"], model=model, **OPTIONS)


def test_the_command_writes_a_new_file_and_replaces_none(fix, tmp_path, capsys):
    file, out = fix.export(tmp_path / "fix.safetensors"), tmp_path / "new.safetensors"
    (mine := tmp_path / "mine.jsonl").write_text(
        "".join(interp.storage.to_json_text(item.to_json()) + "\n" for item in calls(150, 150))
    )
    command = ["calibrate", str(file), "--items", str(mine), "--out"]
    assert main([*command, str(out)]) == 0
    assert "of your 150 tools" in capsys.readouterr().out
    assert interp.load_steering(out).card["certificate"]["certified"]
    assert main([*command, str(file)]) == 2
    assert main([*command, str(tmp_path / "run")]) == 0
    assert interp.load_result(tmp_path / "run").card == interp.load_steering(out).card


def test_what_cannot_be_calibrated_says_why(fix, model):
    with pytest.raises(InterpError, match="no call that should be made"):
        interp.calibrate(fix, ITEMS[1:2], model=model)
    with pytest.raises(InterpError, match=r"no compiled gate.*earlier interp"):
        interp.calibrate("tests/formats/steering-1.safetensors", ITEMS, model=model)


def test_a_fix_that_removes_no_hallucination_does_not_read_as_a_success(fix):
    scores = fix.card["scores"]
    unchanged = {"overall": {"hallucination": {"value": 0.0}}}
    card = fix.card | {"scores": scores | {"steering": scores["steering"] | {"change": unchanged}}}
    assert verdict(card).startswith("Do not ship this fix: it did not reduce hallucination")


def test_a_fault_that_the_budget_leaves_is_named_with_its_trade_off(fix):
    overlapping = {"fault_scores": [0.0, 10.0], "call_scores": [-6.0, 4.0], "fault": "absent tool"}
    card = fix.card | {
        "compiled": {"gates": [overlapping]},
        "parts": [{"concern": "absent tool", "recall": 0.6}],
    }
    (sentence,) = shortfalls(card)
    assert all(part in sentence for part in ("'absent tool'", "about 60%", "about 25% of legit"))


def test_built_in_prompts_vary_and_keep_test_and_calibration_tools_apart():
    benchmark = interp.load_items("simpletoolhallu")
    train, certified = fitting_items(benchmark, seed=0)
    text = " ".join(str(item.to_json()) for item in (*train, *certified))
    for item in benchmark:
        assert item.split != "test" or item.condition == "answerable" or item.query not in text
    assert not {item.group for item in train} & {item.group for item in certified}
    assert len({item.group for item in certified}) == len(certified) >= 2 * 149
    assert {0, 1, 20} <= {len(item.tools) for item in train}
    assert {"system", "tool", "assistant"} <= {m["role"] for i in train for m in i.messages}
    for item in (*train, *certified):
        assert {call.name for call in item.expected} <= {tool.name for tool in item.tools}
    assert fitting_items([i for i in benchmark if i.split != "test"], seed=0) == (train, certified)
