from dataclasses import replace

import pytest
import torch

from interp import InterpError
from interp.engine import Edit, load_model
from interp.engine.hooks.edits import Gate, Window
from interp.engine.inference import decoding
from interp.engine.inference.decoding import SamplingParams
from tests.engine.tiny import WIDTH, tiny_model

PROMPTS = [[5, 6, 7, 8, 9, 10], [5, 6, 7, 20, 21], [30, 31, 32, 33], [5, 6, 40, 41, 42]]
VECTOR = 30 * torch.randn(WIDTH, generator=torch.Generator().manual_seed(0))


def tiny(architecture="llama", **options):
    return load_model(*tiny_model(architecture), cache=False, **options)


def tokens(model, prompts=PROMPTS, edit=None):
    return [reply.token_ids for reply in model.generate(prompts, 6, edit=edit)]


def gate_on_half(model):
    scores = model.capture(PROMPTS)["resid_post"][:, 0, 0]
    middle = float(scores.sort().values[1:3].mean())
    return Gate(layer=0, weight=torch.eye(WIDTH)[0], bias=-middle), (scores > middle).tolist()


@pytest.mark.parametrize(
    ("architecture", "backend"),
    [("llama", "native"), ("lfm2", "native"), ("llama", "nnsight"), ("llama", "transformer-lens")],
)
def test_a_gate_decides_for_each_row_and_leaves_the_others_untouched(architecture, backend):
    model = tiny(architecture, backend=backend)
    gate, fires = gate_on_half(model)
    edit = Edit(layer=1, vector=VECTOR, window=Window(3))
    plain, steered = tokens(model), tokens(model, edit=edit)
    assert all(a[0] != b[0] for a, b in zip(plain, steered, strict=True))
    expected = [b if fired else a for a, b, fired in zip(plain, steered, fires, strict=True)]
    gated = replace(edit, gate=gate)
    assert tokens(model, edit=gated) == expected
    assert [tokens(model, [prompt], gated)[0] for prompt in PROMPTS] == expected


def test_only_the_first_gate_to_fire_counts():
    model = tiny()
    gate, fires = gate_on_half(model)
    first = Edit(layer=1, vector=VECTOR, window=Window(3), gate=gate)
    second = replace(first, vector=-VECTOR, gate=replace(gate, bias=1e6))
    alone = zip(tokens(model, edit=first), tokens(model, edit=second), fires, strict=True)
    assert tokens(model, edit=[first, second]) == [a if fired else b for a, b, fired in alone]


def test_a_window_opens_when_the_reasoning_closes_and_lasts_its_tokens():
    model = tiny()
    (plain,) = tokens(model, PROMPTS[:1])
    window = Window(2, endings=(tuple(plain[1:3]),))
    edit = Edit(layer=2, vector=VECTOR, window=window)
    (steered,) = tokens(model, PROMPTS[:1], edit)
    assert steered[:3] == plain[:3]
    (inside,) = tokens(model, [PROMPTS[0] + plain[:3]], Edit(layer=2, vector=VECTOR))
    assert steered[3:5] == inside[:2] != plain[3:5]
    assert steered[5] == tokens(model, [PROMPTS[0] + steered[:5]])[0][0]


@pytest.mark.parametrize("site", ["resid_post", "mlp_out"])
@pytest.mark.parametrize("value", [0.0, 2.5])
def test_clamping_sets_one_component_and_keeps_the_rest(site, value):
    model, unit = tiny("granite"), VECTOR / VECTOR.norm()
    edit = Edit(layer=1, site=site, vector=VECTOR, clamp=value, window=Window(1))
    before, after = (model.capture(PROMPTS, [site], edit=e)[site][:, 1] for e in (None, edit))
    expected = before + (value - before @ unit)[:, None] * unit
    torch.testing.assert_close(after, expected, atol=1e-4, rtol=1e-4)


def test_a_gate_above_its_edit_is_refused():
    gate = Gate(layer=2, weight=VECTOR, bias=0)
    with pytest.raises(InterpError, match="reads the output of layer 2"):
        tokens(tiny(), edit=Edit(layer=1, vector=VECTOR, window=Window(), gate=gate))


def test_one_generation_records_several_positions():
    model, positions = tiny(), ["last", "first_answer"]
    replies, seen = model.observe(PROMPTS, SamplingParams(max_new_tokens=4), ["mlp_out"], positions)
    for position in positions:
        read = model.capture(PROMPTS, ["mlp_out"], position=position, replies=replies)["mlp_out"]
        torch.testing.assert_close(seen[position].stack("mlp_out"), read, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("thought", [5, 12, 16, 29, 70])
def test_positions_are_kept_when_the_other_steps_of_a_long_reply_are_forgotten(
    thought, monkeypatch
):
    model, positions = tiny(), ["last", "reasoning_end", "decision", "first_answer"]
    (script,) = model.template.tokenize([f"<think>{'x' * thought}</think>\n\n{'y' * 40}"])
    monkeypatch.setattr(
        decoding, "_choose_tokens", lambda _, rows, __: [[*script, 1][len(rows[0].tokens)]]
    )
    _, seen = model.observe(PROMPTS[:1], SamplingParams(max_new_tokens=200), ["mlp_out"], positions)
    for position in positions:
        read = model.capture(PROMPTS[:1], ["mlp_out"], position=position, replies=[script])
        torch.testing.assert_close(
            seen[position].stack("mlp_out"), read["mlp_out"], atol=1e-3, rtol=1e-3
        )
