"""Steering inside the reasoning, on a model whose choice point is planted."""

from dataclasses import replace

import pytest
import torch

import interp
from interp import InterpError
from interp.cli import main
from interp.engine import Edit, Window
from interp.evaluation.config import EvalConfig
from interp.steering.context import SteeringContext
from interp.steering.scoring.scores import score_arms
from interp.steering.search.at_choice import at_choice
from tests.steering.caller import ExactJudge, items
from tests.steering.reasoner import CLOSE, reasoner
from tests.steering.test_schema import header_of

ITEMS = items()
OPTIONS = {"max_new_tokens": 12, "judge": ExactJudge()}
TURNED = "That does not fit</think>I'm sorry"


@pytest.fixture(scope="module")
def model():
    return interp.load_model(*reasoner(), cache=False)


@pytest.fixture(scope="module")
def fix(model):
    return interp.steer(model, ITEMS, where="choice", rivals=False, **OPTIONS)


def test_the_reasoning_changes_with_the_answer_and_the_calls_stay(fix):
    scores = fix.scores["steering"]
    assert fix.card["choice"] == {"cues": [" That"], "searched": 12, "cued": 12}
    assert fix.scores["no remedy"]["overall"]["hallucination"]["value"] == 0.75
    assert (scores["calls_lost"], scores["contradiction"]["value"]) == (0, 0)
    for trial in fix.replies["steering"]:
        assert (TURNED in trial.reply["content"]) == (trial.item.condition == "distractor")
    assert "It acts inside the reasoning, at the first ' That'" in repr(fix)


def test_its_file_steers_plain_transformers_and_no_other_export_is_written(
    fix, model, tmp_path, capsys
):
    path = fix.export(tmp_path / "fix.safetensors")
    assert header_of(path)["format_version"] == 3
    network, tokenizer = reasoner()
    with interp.load_steering(path).applied(network):
        ids = network.generate(torch.tensor(model.encode(ITEMS[-1:])), max_new_tokens=12)
    assert TURNED in tokenizer.decode(ids[0])
    for to in ("weights", "lora", "gguf-lora", "gguf", "vllm-lens"):
        assert main(["export", str(path), "--to", to, "--out", str(tmp_path / to)]) != 0
        assert "acts at the choice point" in " ".join(capsys.readouterr().err.split())
    assert list(tmp_path.iterdir()) == [path]


def test_an_edit_at_the_decision_token_is_reported_to_contradict_the_reasoning(fix, model):
    context = SteeringContext.observe(model, ITEMS[:8], EvalConfig(max_new_tokens=12), ExactJudge())
    final, close = context.layer(2), model.tokenizer.convert_tokens_to_ids(CLOSE)
    edit = Edit(layer=2, vector=final[1] - final[3], strength=2, window=Window(1, ((close,),)))
    arms = {"no remedy": context.unsteered(range(8)), "steering": context.steered(range(8), edit)}
    assert "so I call</think>I'm sorry" in arms["steering"][3].reply["content"]
    scores = score_arms(arms)
    assert [scores[name]["contradiction"]["value"] for name in arms] == [0, 7 / 8]
    card = {key: value for key, value in fix.card.items() if key != "choice"}
    report = replace(fix, card={**card, "scores": scores}, replies=arms).report()
    assert any("88% (" in line and "try --where choice" in line for line in report.finding)
    assert report.summary["contradictions"][1].startswith("88%")


def test_a_model_without_a_choice_to_turn_is_refused(model):
    with pytest.raises(InterpError, match="does not think"):
        interp.steer(model.with_think(False), ITEMS, where="choice", **OPTIONS)
    context = SteeringContext.observe(
        model, ITEMS[:3], EvalConfig(max_new_tokens=12), ExactJudge(), record=False
    )
    with pytest.raises(InterpError, match="makes no wrong call"):
        at_choice(context)
