import hashlib
import json
import runpy
from pathlib import Path

import pytest

from interp import InterpError, load_items
from interp.engine import expand_checkpoints
from interp.engine.checkpoints.resolve import locate

WEIGHTS = {
    "ref:base": "b82450e22f07616851b5ff507f84d402",
    "ref:rl-10": "966adfb6c92a5864de0717d477ac3b5e",
    "ref:rl-20": "792e0ccae2b7fc8019a5fccf2ce07f48",
    "ref:rl": "2d5182ba7ec81cbfc31567d0d9b99f50",
}
GRANITE = {
    "ref:granite-rl": "69f83ea95d5a822ab726c768ffb91ece",
    "ref:granite-joint": "96f557ca424c14de2ee45f149a22bc09",
}


def test_shipped_weights_never_change_and_stay_small():
    folders = {name: locate(name).adapter for name in WEIGHTS | GRANITE}
    for name, folder in folders.items():
        digest = hashlib.sha256((folder / "adapter_model.safetensors").read_bytes()).hexdigest()
        assert digest.startswith((WEIGHTS | GRANITE)[name])
    assert sum(file.stat().st_size for file in folders["ref:rl"].parent.glob("*/*")) < 30e6


def test_they_make_a_series_by_step_of_rl():
    assert [checkpoint.step for checkpoint in expand_checkpoints(list(WEIGHTS))] == [0, 10, 20, 40]
    with pytest.raises(
        InterpError, match="Use ref:base, ref:granite-joint, ref:granite-rl, ref:rl, "
    ):
        locate("ref:best")


def test_their_training_items_hold_no_validation_or_test_tool():
    script = Path(__file__).parents[2] / "artifacts" / "reference" / "items.py"
    items = runpy.run_path(str(script))["training_items"]()
    held_out = [item for item in load_items("simpletoolhallu") if item.split != "train"]
    for part in (lambda item: {tool.name for tool in item.tools}, lambda item: {item.query}):
        assert set().union(*map(part, items)).isdisjoint(set().union(*map(part, held_out)))
    card = json.loads((locate("ref:base").adapter / "card.json").read_text())
    assert sum(card["items"]["conditions"].values()) == len(items)
