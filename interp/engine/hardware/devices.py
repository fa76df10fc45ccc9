"""Where a model runs, in what precision, and how much memory a batch may take."""

import gc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import psutil
import torch

from interp import processes
from interp.errors import InterpError

T = TypeVar("T")

_DTYPES = {
    "fp32": torch.float32,
    "float32": torch.float32,
    "bf16": torch.bfloat16,
    "bfloat16": torch.bfloat16,
}
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or for None or "auto" the best one available."""
    available = {
        "cuda": torch.cuda.device_count(),
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    usable = [kind for kind, count in available.items() if count]
    try:
        device = torch.device(usable[0] if name is None or name == "auto" else name)
    except RuntimeError:
        device = None
    if device is None or (device.index or 0) >= available.get(device.type, 0):
        raise InterpError(f"There is no device {str(name)!r} here. Use {' or '.join(usable)}.")
    if device == torch.device("cuda") and (index := processes.local_gpu()) is not None:
        return torch.device("cuda", index)
    return device


def choose_dtype(name: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    """The named dtype, or for None or "auto" the default for the device."""
    if name in (None, "auto"):
        use_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported()
        return torch.bfloat16 if use_bf16 else torch.float32
    key = str(name).lower().removeprefix("torch.")
    if key not in _DTYPES:
        raise InterpError(f"The dtype {key!r} is not supported. Use fp32 or bf16.")
    return _DTYPES[key]


def total_memory(device: torch.device) -> int:
    """The memory of a device in bytes. For "cuda" without an index, it is that of all GPUs."""
    if device.type == "cuda":
        indices = range(torch.cuda.device_count()) if device.index is None else [device.index]
        return sum(torch.cuda.get_device_properties(index).total_memory for index in indices)
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    physical = psutil.virtual_memory().total
    return min(physical, int(limit)) if limit.isdigit() else physical


def free_host_memory() -> int:
    return min(int(psutil.virtual_memory().available), total_memory(torch.device("cpu")))


def batch_memory(device: torch.device, weight_bytes: int) -> int:
    """The memory that one batch may take, in bytes.

    It depends on the total memory and not on what is free, so that a resumed run forms the same
    batches.
    """
    spare = max(total_memory(device) - weight_bytes, total_memory(device) // 10)
    if device.type == "cuda":
        return spare // 2
    return min(spare // 3, max(2**30, weight_bytes))


def retry_on_oom(work: Callable[[Sequence[T]], None], batch: Sequence[T]) -> None:
    """Do `work` on the batch, or on its halves if memory runs out."""
    try:
        return work(batch)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        if len(batch) == 1:
            raise InterpError(
                "Out of memory on a single prompt. Use a shorter prompt, a lower token limit, or "
                '--dtype bf16 (in Python, dtype="bf16").'
            ) from error
    release_memory()
    retry_on_oom(work, batch[: len(batch) // 2])
    return retry_on_oom(work, batch[len(batch) // 2 :])


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU and MPS allocators raise a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        sign in str(error) for sign in ("out of memory", "can't allocate memory")
    )


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
