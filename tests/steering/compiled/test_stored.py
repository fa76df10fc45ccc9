"""A compiled gate that was stored earlier still writes the same weights."""

from pathlib import Path

import pytest
from safetensors.torch import load_file

import interp
from tests.needs import unavailable

ROOT = Path(__file__).parents[3]


@pytest.mark.filterwarnings("ignore:With the intervention")
def test_a_steering_file_of_format_2_still_opens_and_exports(tmp_path):
    old = interp.load_steering(ROOT / "tests" / "formats" / "steering-2.safetensors")
    tensors = load_file(old.export(tmp_path / "lora", "lora") / "adapter_model.safetensors")
    lengths = {key.partition("layers.")[2]: float(part.norm()) for key, part in tensors.items()}
    assert lengths["2.mlp.gate_proj.lora_A.weight"] == pytest.approx(778.443, abs=1e-3)
    assert lengths["2.mlp.up_proj.lora_A.weight"] == pytest.approx(0.521, abs=1e-3)
    assert lengths["2.mlp.down_proj.lora_B.weight"] == pytest.approx(0.743, abs=1e-3)
    assert old.report().finding[0].startswith("Do not ship this fix: it did not reduce")


def test_the_shipped_fix_gives_the_replies_that_the_readme_shows(tmp_path):
    fix = interp.load_steering(ROOT / "artifacts" / "steering" / "granite-4.0-350m.safetensors")
    try:
        fixed = fix.export(tmp_path / "fixed", "weights")
    except interp.InterpError as error:
        unavailable(str(error))
    by_id = {item.id: item for item in interp.load_items("simpletoolhallu", split="test")}
    items = [by_id[f"renew_residential_lease/{kind}"] for kind in ("distractor", "control_unnamed")]
    (wrong, call), (decline, same_call) = (
        [reply.text for reply in interp.load_model(model).generate(items, 64)]
        for model in (fix.card["model"]["name"], fixed)
    )
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert wrong.splitlines()[1] in readme
    assert decline in readme
    assert "renew_residential_lease" in call == same_call


def test_a_baseline_that_fixes_more_and_breaks_the_budget_is_named():
    finding = (
        interp.load_result(ROOT / "artifacts" / "steering" / "granite-rivals").report().finding
    )
    (sentence,) = (line for line in finding if "but over the budget" in line)
    assert "fine-tuned LoRA" in sentence
    assert "logit bias" not in sentence
