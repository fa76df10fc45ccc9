"""Steps that are padded and replayed give the replies of plain ones."""

import pytest
import torch

import interp
from interp.engine.inference import step_graphs
from interp.engine.runtime import ModelRuntime
from tests.engine.plain import random_tokens
from tests.engine.tiny import save_tiny

PROMPTS = [random_tokens(3 + seed % 11, seed) for seed in range(20)]

pytestmark = pytest.mark.parametrize("place", ["one device"], indirect=True)


@pytest.fixture
def recorded(monkeypatch):
    """The steps that were recorded. A simulated device replays one by running it again."""
    steps, record = [], step_graphs.record
    if not torch.cuda.is_available():
        monkeypatch.setattr(ModelRuntime, "_can_replay", lambda self: self.device.type != "cpu")
        monkeypatch.setattr(step_graphs, "warm_up", lambda step, _: (step(), False))
        record = lambda step, _: step  # noqa: E731
    monkeypatch.setattr(step_graphs, "record", lambda *call: steps.append(call) or record(*call))
    monkeypatch.setattr(step_graphs, "_SLOTS_IN_A_PAGE", 16)
    return steps


@pytest.mark.parametrize(
    ("architecture", "temperature"), [("llama", 0), ("llama", 1), ("granitemoehybrid", 0)]
)
def test_replies_are_the_same_while_the_batch_shrinks_and_grows_longer(
    load, recorded, tmp_path, architecture, temperature
):
    folder = save_tiny(tmp_path, architecture, num_hidden_layers=4)
    on_cpu, model = interp.load_model(folder, device="cpu", cache=False), load(folder)
    free = on_cpu.generate(PROMPTS, 12, temperature=temperature)
    ends = [reply.token_ids[3 + row] for row, reply in enumerate(free[:6])]
    for each in (on_cpu, model):
        each.network.generation_config.eos_token_id = ends
    expected = on_cpu.generate(PROMPTS, 16, temperature=temperature)
    assert len({len(reply.token_ids) for reply in expected}) > 3
    assert model.generate(PROMPTS, 16, temperature=temperature) == expected
    assert len(recorded) > 1


@pytest.mark.skipif(
    not torch.cuda.is_available(), reason="only a GPU reports that it is waited for"
)
def test_a_network_that_waits_for_the_gpu_is_not_recorded(load, recorded, tmp_path):
    model = load(save_tiny(tmp_path))
    expected, norm = model.generate(PROMPTS, 8), model.network.model.norm
    assert recorded
    recorded.clear()
    plain = norm.forward
    norm.forward = lambda stream: plain(stream) * float(stream.isfinite().all())
    assert model.generate(PROMPTS, 8) == expected
    assert not recorded
