import weakref

import pytest

from interp import engine
from interp.cli import main
from interp.errors import InterpError
from interp.evaluation import evaluate
from interp.reports import load_result
from tests.engine.tiny import save_tiny, tiny_model
from tests.evaluation.scripted import ScriptedJudge, item

ITEMS = [item("no_tool"), item("control")]
QUICK = {"max_new_tokens": 4, "judge": ScriptedJudge()}


def test_replies_are_the_models_own_and_the_limit_counts_as_truncation():
    model = engine.load_model(*tiny_model())
    result = evaluate(model, ITEMS, **QUICK)
    replies = model.generate(ITEMS, max_new_tokens=4)
    assert list(result.replies()["reply"]) == [reply.text for reply in replies]
    assert list(result.replies()["action"]) == ["truncated"] * 2
    assert result.to_json()["model"]["weights_hash"] == model.describe()["weights_hash"]


@pytest.mark.parametrize("think", [True, False])
def test_a_loaded_model_takes_the_think_switch(think):
    model = engine.load_model(*tiny_model("qwen3"), think=not think)
    assert evaluate(model, ITEMS, think=think, **QUICK).runs[0].model["think"] == think


def test_a_training_run_is_a_series_with_one_model_in_memory(tmp_path, monkeypatch):
    for step in (10, 0, 5):
        save_tiny(tmp_path / "training" / f"checkpoint-{step}", seed=step)
    load_model, loaded = engine.load_model, []

    def load_alone(*arguments, **options):
        assert not any(network() for network in loaded)
        model = load_model(*arguments, **options)
        loaded.append(weakref.ref(model.runtime.network))
        return model

    monkeypatch.setattr("interp.engine.loading.load_model", load_alone)
    monkeypatch.setattr("interp.verdicts.default_judge", ScriptedJudge)
    flags = ["--tools", "1", "--max-new-tokens", "2", "--out", str(tmp_path / "run")]
    assert main(["evaluate", str(tmp_path / "training"), *flags]) == 0
    result = load_result(tmp_path / "run")
    assert result.plot().data[-1].x == (0, 5, 10)
    assert len({run.model["weights_hash"] for run in result.runs}) == len(loaded) == 3


def test_a_bare_transformers_model_is_pointed_to_load_model():
    with pytest.raises(InterpError, match="load_model"):
        evaluate(tiny_model(), ITEMS, **QUICK)
