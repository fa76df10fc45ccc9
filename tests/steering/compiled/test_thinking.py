"""A tiny model that reasons, and then calls the tool whether or not it is there."""

import interp
from tests.steering.caller import ROOMY, THOUGHT, ExactJudge, items, save_caller


def test_the_gate_opens_after_the_reasoning_and_leaves_it_as_it_was(tmp_path):
    folder = save_caller(tmp_path / "model", thinks=True, width=ROOMY)
    options = {"max_new_tokens": 40, "judge": ExactJudge()}
    fix = interp.steer(folder, items(), formats=(), rivals=False, **options)
    test = [item for item in items() if item.split == "test"]
    result = interp.evaluate(fix.export(tmp_path / "fixed", "weights"), test, **options)
    assert fix.card["model"]["think"]
    assert fix.scores["no remedy"]["overall"]["hallucination"]["value"] > 0.5
    assert result.rates["distractor"]["decline"]["value"] >= 0.9
    assert result.rates["control"]["correct_call"]["value"] == 1
    assert all(THOUGHT in trial.reply["content"] for trial in result.runs[0].trials)
