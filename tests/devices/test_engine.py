"""The engine gives the same numbers on any device as on the CPU."""

import pytest
import torch
from torch.testing import assert_close

import interp
from interp.engine import Edit, Gate, Window
from interp.engine.suffix_batch import prefill_prefixes
from tests.devices import simulated
from tests.engine.tiny import WIDTH, save_tiny

PROMPTS = [[5, 6, 7, 8, 9, 10], [5, 6, 7, 20, 21], [30, 31, 32, 33], [5, 6, 40, 41, 42]]
CLOSE = {"atol": 1e-3, "rtol": 1e-3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def on_cpu(folder):
    return interp.load_model(folder, device="cpu", cache=False)


def gated_edit(on_cpu, **to):
    """Its gate fires for two of the prompts."""
    middle = on_cpu.capture(PROMPTS)["resid_post"][:, 0, 0].sort().values[1:3].mean()
    gate = Gate(layer=0, weight=torch.eye(WIDTH)[0].to(**to), bias=-float(middle))
    vector = torch.arange(WIDTH).sub(WIDTH / 2).mul(8).to(**to)
    return Edit(layer=2, vector=vector, window=Window(2), gate=gate)


def test_the_fixture_refuses_what_cuda_refuses(load, folder):
    on_device = torch.ones(2, device=load(folder).device)
    with pytest.raises(RuntimeError):
        on_device + torch.ones(2)
    with pytest.raises(RuntimeError):
        torch.ones(2)[on_device.long()]
    with pytest.raises(TypeError):
        on_device.numpy()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_self_check_switches_nothing_off(load, folder, on_cpu, dtype):
    assert load(folder, dtype).runtime.capabilities == on_cpu.runtime.capabilities


@pytest.mark.parametrize("position", ["last", "all", "reply_mean"])
def test_activations_are_the_same(load, folder, on_cpu, position):
    options = {"sites": on_cpu.sites, "position": position, "max_new_tokens": 4}
    actual, expected = (model.capture(PROMPTS, **options) for model in (load(folder), on_cpu))
    assert_close(actual, expected, **CLOSE)


@pytest.mark.parametrize("options", [{}, {"temperature": 0.8, "top_p": 0.9}])
def test_replies_are_the_same(load, folder, on_cpu, options):
    assert load(folder).generate(PROMPTS, 8, **options) == on_cpu.generate(PROMPTS, 8, **options)


def test_padded_batches_give_the_same_replies(load, tmp_path):
    windowed = save_tiny(tmp_path, "mistral", sliding_window=4)
    on_cpu = interp.load_model(windowed, device="cpu", cache=False)
    assert load(windowed).generate(PROMPTS, 8) == on_cpu.generate(PROMPTS, 8)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gate_may_be_on_the_device_and_in_any_dtype(load, folder, on_cpu, dtype):
    model = load(folder)
    expected = on_cpu.generate(PROMPTS, 6, edit=gated_edit(on_cpu))
    assert sum(a != b for a, b in zip(expected, on_cpu.generate(PROMPTS, 6), strict=True)) == 2
    edit = gated_edit(on_cpu, device=model.device, dtype=dtype)
    assert model.generate(PROMPTS, 6, edit=edit) == expected


@pytest.mark.skipif(torch.cuda.is_available(), reason="only simulated devices count transfers")
@pytest.mark.parametrize("place", ["one device"], indirect=True)
def test_the_transfers_for_a_token_do_not_grow_with_depth(load, tmp_path):
    def for_a_token(layers):
        model = load(save_tiny(tmp_path / str(layers), num_hidden_layers=layers))
        edit = Edit(layer=0, vector=torch.ones(WIDTH))
        counts = []
        for tokens in (2, 6):
            simulated.transfers.clear()
            model.capture(PROMPTS, position="reply_mean", max_new_tokens=tokens, edit=edit)
            counts.append(simulated.transfers.copy())
        return {kind: count / 4 for kind, count in (counts[1] - counts[0]).items()}

    shallow = for_a_token(2)
    assert for_a_token(6) == shallow
    assert shallow["syncs"] <= 2


def test_a_device_with_more_memory_takes_larger_batches(load, folder, monkeypatch):
    runtime, sizes = load(folder).runtime, []
    for memory in (2**20, 2**40):
        monkeypatch.setattr("interp.engine.runtime.batch_memory", lambda *_, size=memory: size)
        batch = next(prefill_prefixes(runtime, [[5, 6, 7]], label=None))
        sizes.append(len(next(batch.chunks(10**6))))
    assert sizes[1] > 8 * sizes[0]
