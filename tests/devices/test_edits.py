"""Edits on heads, neurons and positions give the same numbers on any device as on the CPU."""

import pytest
import torch
from torch.testing import assert_close

import interp
from interp.engine import Ablation, Edit, Hook
from tests.engine.tiny import WIDTH, save_tiny

PROMPTS = [[5, 6, 7, 8, 9, 10], [5, 6, 7], [30, 31, 32, 33]]
EDITS = [
    Edit(layer=0, head=1, vector=torch.ones(8), position=-1),
    Ablation(layer=2, head=[0, 2], to=torch.ones(4, 8), position=[1, -1]),
    Ablation(layer=1, neuron=range(20)),
]


@pytest.mark.parametrize("hooks", [[], [Hook(lambda _: torch.ones(WIDTH), layer=1, position=-2)]])
def test_edits_agree_with_the_cpu(load, tmp_path, hooks):
    folder, edits = save_tiny(tmp_path), EDITS + hooks
    model, on_cpu = load(folder), interp.load_model(folder, device="cpu", cache=False)
    expected = on_cpu.capture(PROMPTS, edit=edits)
    assert_close(model.capture(PROMPTS, edit=edits), expected, atol=1e-3, rtol=1e-3)
    assert model.generate(PROMPTS, 3, edit=edits) == on_cpu.generate(PROMPTS, 3, edit=edits)
