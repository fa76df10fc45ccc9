"""Devices, precision, memory budgets and faster kernels."""

from interp.engine.hardware.devices import choose_device, choose_dtype, release_memory

__all__ = ["choose_device", "choose_dtype", "release_memory"]
