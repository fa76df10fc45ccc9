"""Faster fp32 matrix products on x86 processors.

Torch sends them to MKL, which leaves the wide vector units of AMD processors idle. Its own copy of
oneDNN uses them on any x86 processor.
"""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

_HAS_ONEDNN = (
    platform.machine().lower() in ("x86_64", "amd64")
    and torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, for inference."""
    if _suits_onednn(weight) and inputs.dtype == weight.dtype and inputs.numel():
        return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")
    return nn.functional.linear(inputs, weight, bias)


@contextmanager
def fast_linears(network: nn.Module) -> Iterator[None]:
    """Route the network's linear layers through `linear` for a while."""
    layers = [
        module
        for module in network.modules()
        if type(module) is nn.Linear
        and "forward" not in vars(module)
        and _suits_onednn(module.weight)
    ]
    for layer in layers:
        vars(layer)["forward"] = partial(linear, weight=layer.weight, bias=layer.bias)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


def _suits_onednn(weight: Tensor) -> bool:
    return _HAS_ONEDNN and weight.is_cpu and weight.dtype == torch.float32
