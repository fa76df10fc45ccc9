"""Decoding steps that are replayed as CUDA graphs.

A step of decoding is about a thousand small kernels, and a GPU runs them faster than Python can
launch them. A graph launches them all at once, but only for tensors of fixed shapes. So each step
is padded to one of a few shapes.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from interp.engine.hardware.devices import is_out_of_memory
from interp.engine.hooks.forward import HookedForward
from interp.engine.inference.kv_cache import BatchKVCache
from interp.engine.inference.lookup import longest_on_a_gpu, padded_rows
from interp.engine.inference.step_layout import StepLayout, step_inputs

_SLOTS_IN_A_PAGE = 256


class _Shape(NamedTuple):
    rows: int
    tokens: int
    slots: int


class StepGraphs:
    """The graphs of one batch. A shape's first step runs as usual, and its second is recorded."""

    def __init__(self, forward: HookedForward, kv_cache: BatchKVCache) -> None:
        self._forward, self._cache = forward, kv_cache
        self._layouts: dict[_Shape, StepLayout] = {}
        self._replays: dict[_Shape, Callable[[], Tensor]] = {}
        self._can_record = True

    def run(self, layout: StepLayout) -> Float[Tensor, "row token vocabulary"] | None:
        """The logits of a step, until the next one. None means that it cannot be replayed."""
        if not self._can_record:
            return None
        _, rows, tokens = layout.shape
        shape = self._shape_for(rows, tokens)
        padded = _padded(layout, shape)
        if shape not in self._layouts:
            self._layouts[shape] = padded.to(self._forward.device)
            logits, waited = warm_up(partial(self._step, shape), self._forward.device)
            self._can_record = not waited
            return logits[:rows, :tokens]
        self._layouts[shape].copy_(padded)
        if shape not in self._replays:
            try:
                self._replays[shape] = record(partial(self._step, shape), self._forward.device)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
                self._can_record = False
                return None
        return self._replays[shape]()[:rows, :tokens]

    def _shape_for(self, rows: int, tokens: int) -> _Shape:
        most_rows, most_slots = self._cache.capacity
        if tokens > 1:
            tokens = max(tokens, 1 + longest_on_a_gpu(rows))
        pages = -(-(self._cache.filled + tokens) // _SLOTS_IN_A_PAGE)
        slots = min(pages * _SLOTS_IN_A_PAGE, most_slots)
        return _Shape(min(padded_rows(rows), most_rows), tokens, slots)

    def _step(self, shape: _Shape) -> Tensor:
        layout = self._layouts[shape]
        fixed = self._cache.with_fixed_shape(layout[-1], shape.slots)
        inputs = step_inputs(layout, shape.slots, fixed, self._forward.dtype)
        logits: Tensor = self._forward(inputs, logits=shape.tokens)[0].logits
        return logits


def _padded(layout: StepLayout, shape: _Shape) -> StepLayout:
    """Extra tokens repeat the last one in later slots. Extra rows use those that have finished."""
    columns = torch.arange(shape.tokens)
    wide = layout[..., columns.clamp(max=layout.shape[2] - 1)]
    wide[-1] = layout[-1, :, :1] + columns
    return pad(wide, (0, 0, 0, shape.rows - layout.shape[1]))


def warm_up(step: Callable[[], Tensor], device: torch.device) -> tuple[Tensor, bool]:
    """Run a step, and say whether the host waited for the GPU, which a graph cannot record."""
    side, usual = _side_stream(device), torch.cuda.current_stream(device)
    mode = torch.cuda.get_sync_debug_mode()
    side.wait_stream(usual)
    with torch.cuda.stream(side), warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        caught.clear()
        try:
            logits = step()
        finally:
            waited = any("synchronizing" in str(warning.message) for warning in caught)
            torch.cuda.set_sync_debug_mode(mode)
            usual.wait_stream(side)
    return logits, waited


def record(step: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """Record a step without running it, and return a function that replays it."""
    graph = torch.cuda.CUDAGraph()
    # With several processes, another thread polls the GPU meanwhile.
    recording = torch.cuda.graph(
        graph, stream=_side_stream(device), capture_error_mode="thread_local"
    )
    with torch.cuda.device(device), recording:
        logits = step()

    def replay() -> Tensor:
        graph.replay()
        return logits

    return replay


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One stream serves every graph, since cuBLAS keeps a workspace for each that it meets."""
    return torch.cuda.Stream(device)
