"""Faster matrix products on x86 processors.

Torch sends fp32 products to MKL, which leaves the wide vector units of AMD processors idle. The
oneDNN library that ships with torch uses them on any x86 processor, and is faster still when the
weights are repacked into its layout. On Intel's processors, and on AMD's without AVX-512, it beats
MKL only on products of a few rows.
"""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from math import inf
from typing import Any

import torch
from torch import Tensor, nn

from interp.engine.hardware.devices import total_memory

_HAS_ONEDNN = (
    platform.machine().lower() in ("x86_64", "amd64")
    and torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)
# Only AMD's processors have SSE4a.
_IS_AMD_WITH_AVX512 = all(map(torch.cpu.get_capabilities().get, ("sse4a", "avx512_f")))
_MOST_ROWS_IN_FP32 = inf if _IS_AMD_WITH_AVX512 else 128
_MOST_MEMORY_FOR_COPIES = 1 / 6
_TYPICAL_ROWS = 64


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `torch.nn.functional.linear` for inference, with oneDNN where that is faster."""
    if suits_kernels(weight) and _onednn_is_faster(inputs, weight):
        return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")
    return nn.functional.linear(inputs, weight, bias)


@contextmanager
def fast_linears(network: nn.Module, *, repack: bool = False) -> Iterator[None]:
    """Route the network's linear layers through oneDNN during the block.

    `repack` copies the weights into oneDNN's layout, which is worth the time over many forward
    passes. It is skipped if the copies would take too much memory.
    """
    layers = [
        module
        for module in network.modules()
        if type(module) is nn.Linear
        and "forward" not in vars(module)
        and suits_kernels(module.weight)
    ]
    size = sum(layer.weight.nbytes for layer in layers)
    repack = repack and size < _MOST_MEMORY_FOR_COPIES * total_memory(torch.device("cpu"))
    for layer in layers:
        plain = partial(linear, weight=layer.weight, bias=layer.bias)
        vars(layer)["forward"] = _Repacked(layer) if repack else plain
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


def suits_kernels(tensor: Tensor) -> bool:
    """Whether oneDNN is available for this tensor's device and dtype."""
    if not (_HAS_ONEDNN and tensor.is_cpu):
        return False
    is_bf16 = tensor.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return tensor.dtype == torch.float32 or bool(is_bf16)


def _onednn_is_faster(inputs: Tensor, weight: Tensor) -> bool:
    rows = inputs.shape[:-1].numel()
    most = _MOST_ROWS_IN_FP32 if weight.dtype == torch.float32 else inf
    return inputs.dtype == weight.dtype and 0 < rows <= most


class _Repacked:
    """A linear layer's `forward` that repacks the weights for oneDNN on first use."""

    def __init__(self, layer: nn.Linear) -> None:
        self._weight, self._bias = layer.weight, layer.bias

    @cached_property
    def _packed(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight.detach(), _TYPICAL_ROWS)

    def __call__(self, inputs: Tensor) -> Tensor:
        if not _onednn_is_faster(inputs, self._weight):
            return nn.functional.linear(inputs, self._weight, self._bias)
        return linear(inputs, self._packed, self._bias)
