"""Models on one device and on two: real GPUs where there are any, and otherwise simulated ones."""

from contextlib import nullcontext

import pytest
import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from transformers import AutoModelForCausalLM, AutoTokenizer

import interp
from tests.devices.simulated import simulated_devices


def real_devices():
    """With a single GPU, the CPU is the second device."""
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return nullcontext([*gpus, torch.device("cpu")][:2])


def spread(network, first, second):
    """Split the blocks, with the hooks that `device_map="auto"` adds."""
    trunk, half = network.model, len(network.model.layers) // 2
    homes = dict.fromkeys([trunk.embed_tokens, trunk.rotary_emb, *trunk.layers[:half]], first)
    homes |= dict.fromkeys([*trunk.layers[half:], trunk.norm, network.lm_head], second)
    skip = network._skip_keys_device_placement
    for module, device in homes.items():
        add_hook_to_module(module.to(device), AlignDevicesHook(device, skip_keys=skip))
    add_hook_to_module(network, AlignDevicesHook(first, io_same_device=True, skip_keys=skip))
    return network


@pytest.fixture(params=["one device", "two devices"])
def place(request):
    """A function that moves a network there."""
    with real_devices() if torch.cuda.is_available() else simulated_devices() as (first, second):
        if request.param == "one device":
            yield lambda network: network.to(first)
        else:
            yield lambda network: spread(network, first, second)


@pytest.fixture
def load(place):
    def load(folder, dtype=torch.float32):
        network = place(AutoModelForCausalLM.from_pretrained(folder, dtype=dtype))
        return interp.load_model(network, AutoTokenizer.from_pretrained(folder), cache=False)

    return load
