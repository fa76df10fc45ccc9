"""`train` as a whole takes the same steps on a device as on the CPU."""

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from accelerate.state import AcceleratorState
from safetensors.torch import load_file

import interp
from interp.training.run import _run_trainer
from tests.devices.simulated import _execute, simulated_devices
from tests.training.waverer import TWINS, save_waverer

OPTIONS = {"steps": 2, "batch_size": 4, "save_every": 1, "learning_rate": 1e-4, "think": False}
OPTIONS |= {"group_size": 4, "max_new_tokens": 24, "check_size": 2, "on_collapse": "warn"}
RUNS = {
    "sft": {"direction": "project"},
    "grpo": {"reward": lambda _, text: len(text), "kl_weight": 0.1, "direction": "add"},
    "dpo": {"lora_rank": 2},
}

pytestmark = pytest.mark.filterwarnings("ignore::interp.errors.InterpWarning")


@pytest.fixture(scope="module")
def waverer(tmp_path_factory):
    return save_waverer(tmp_path_factory.mktemp("waverer"))


def with_fixed_parameters(*arguments):
    """The simulation has `module.to` replace parameters, which the optimiser would then lose."""
    torch.__future__.set_overwrite_module_params_on_conversion(False)
    _run_trainer(*arguments)


def execute(operation, args, kwargs):
    """The optimiser changes lists of tensors in place, with operations that return nothing."""
    output = _execute(operation, args, kwargs)
    return output if operation._schema.returns else None


@contextmanager
def on_a_device():
    """Accelerate remembers its device, so its state is reset before and after."""
    with ExitStack() as stack:
        AcceleratorState._reset_state(reset_partial_state=True)
        stack.callback(AcceleratorState._reset_state, reset_partial_state=True)
        if not torch.cuda.is_available():
            device, _ = stack.enter_context(simulated_devices())
            stack.enter_context(patch.dict(os.environ, ACCELERATE_TORCH_DEVICE=str(device)))
            # Only this thread sees the simulated devices.
            stack.enter_context(patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"))
            # Simulated tensors have no storage to save, so they go to the host as shards do.
            stack.enter_context(patch("interp.training.checkpoints.will_shard", lambda: True))
            stack.enter_context(patch("interp.training.run._run_trainer", with_fixed_parameters))
            stack.enter_context(patch("tests.devices.simulated._execute", execute))
            choice = "interp.training.trainable_model.choose_device"
            stack.enter_context(patch(choice, lambda _: device))
        yield


@pytest.mark.parametrize("recipe", RUNS)
def test_a_run_is_the_same(recipe, waverer, tmp_path):
    options = OPTIONS | RUNS[recipe]
    expected = interp.train(recipe, waverer, TWINS, out=tmp_path / "a", device="cpu", **options)
    with on_a_device():
        actual = interp.train(recipe, waverer, TWINS, out=tmp_path / "b", **options)
    assert actual.model["device"] != "cpu"
    assert actual.checks == expected.checks
    assert actual.curve == [pytest.approx(point, abs=1e-3) for point in expected.curve]
    (file,) = Path(expected.checkpoints[-1]).glob("*model.safetensors")
    theirs = load_file(Path(actual.checkpoints[-1]) / file.name)
    for name, weight in load_file(file).items():
        torch.testing.assert_close(theirs[name], weight, atol=1e-4, rtol=0)
