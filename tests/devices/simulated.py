"""Accelerators simulated on a CPU. The numbers are real, and mixing devices fails as in CUDA.

Registering the device type cannot be undone, so these tests run in a process of their own.
"""

from collections import Counter
from contextlib import contextmanager
from functools import cache

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

KIND = "simulated"
HOST = torch.device("cpu")

aten = torch.ops.aten
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_CROSSING = {aten.copy_, aten._to_copy, aten._has_compatible_shallow_copy_type}
_WAITING = {aten._local_scalar_dense, aten.nonzero}

transfers = Counter()
"""How often data went to a device ("uploads"), and how often the host waited for one ("syncs")."""


class DeviceTensor(torch.Tensor):
    """Claims to be on a device, and keeps its values in a tensor on the host."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, on_host, device):
        layout = {"strides": on_host.stride(), "storage_offset": on_host.storage_offset()}
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, on_host.shape, dtype=on_host.dtype, device=device, **layout
        )
        tensor.on_host = on_host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _execute(operation, args, kwargs or {})

    def __repr__(self):
        return f"{self.on_host} on {self.device}"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError(f"A tensor on {self.device} cannot be converted to numpy")
        return self.detach().cpu().numpy()


class _Factories(TorchDispatchMode):
    """Sees the operations that make a device tensor out of none."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _execute(operation, args, kwargs or {})


def _execute(operation, args, kwargs):
    kind, requested = operation.overloadpacket, kwargs.get("device")
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    source = next((t.device for t in tensors if isinstance(t, DeviceTensor)), None)
    if source is None and getattr(requested, "type", None) != KIND:
        return operation(*args, **kwargs)
    _refuse_mixing(operation, args, tensors)
    target = args[0].device if kind is aten.copy_ else requested or source
    _count(kind, tensors, target)
    host_args, host_kwargs = tree_map_only(DeviceTensor, lambda t: t.on_host, (args, kwargs))
    output = operation(*host_args, **host_kwargs | ({"device": HOST} if requested else {}))
    if target.type != KIND:
        return output
    if _is_in_place(operation) and torch.Tag.inplace_view not in operation.tags:
        return args[0]
    device = torch.device(KIND, target.index or 0)
    output = tree_map_only(torch.Tensor, lambda tensor: DeviceTensor(tensor, device), output)
    if operation._schema.is_mutable:
        return return_and_correct_aliasing(operation, args, kwargs, output)
    return output


def _refuse_mixing(operation, args, tensors):
    """CUDA lets the host give scalars and indices, and nothing else."""
    if operation.overloadpacket in _CROSSING:
        return
    if operation.overloadpacket in _INDEXING:
        tensors = [args[0], *(i for i in args[1] if isinstance(i, DeviceTensor)), *args[2:3]]
    devices = {t.device for t in tensors if t.ndim or isinstance(t, DeviceTensor)}
    if _is_in_place(operation) and isinstance(args[0], torch.Tensor):
        devices.add(args[0].device)
    if len(devices) > 1:
        raise RuntimeError(f"{operation} got tensors on {sorted(map(str, devices))}")


def _count(kind, tensors, target):
    if target.type != KIND or kind in _WAITING:
        transfers["syncs"] += 1
    elif kind in _CROSSING | _INDEXING:
        transfers["uploads"] += sum(not isinstance(t, DeviceTensor) for t in tensors)


def _is_in_place(operation):
    return operation.overloadpacket.__name__.endswith("_")


@cache
def _register():
    _setup_privateuseone_for_python_backend(KIND)
    # These devices have no allocator to ask.
    torch.accelerator.empty_cache = lambda: None


@contextmanager
def simulated_devices():
    """Yields two devices."""
    _register()
    # Without these, `torch.tensor(..., device=)` and `module.to` bypass the dispatch mode.
    switches = (
        torch._C._set_only_lift_cpu_tensors,
        torch.__future__.set_overwrite_module_params_on_conversion,
    )
    for switch in switches:
        switch(True)
    try:
        with _Factories(), torch.autograd.set_multithreading_enabled(False):
            yield [torch.device(KIND, index) for index in range(2)]
    finally:
        for switch in switches:
            switch(False)
