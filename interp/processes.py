"""Coordination between the processes that `accelerate launch` starts.

Until `join` is called, every function here behaves as if this were the only process.
"""

import os
from datetime import timedelta
from typing import Any, TypeVar, cast

T = TypeVar("T")

_TIMEOUT = timedelta(days=1)
"""It is long, because one process may have to wait for the whole of another's last batch."""

_state: Any = None


def join() -> None:
    """Connect to the other processes of the launch, if there are any.

    From then on, every process must make the same calls in the same order.
    """
    global _state
    if _state is None and int(os.environ.get("WORLD_SIZE") or 1) > 1:
        import torch
        from accelerate import PartialState

        _state = PartialState(cpu=not torch.cuda.is_available(), timeout=_TIMEOUT)


def count() -> int:
    return int(_state.num_processes) if _state else 1


def rank() -> int:
    return int(_state.process_index) if _state else 0


def is_main() -> bool:
    return rank() == 0


def local_gpu() -> int | None:
    """The index of this process's GPU, or None if it is alone and may use every GPU."""
    return int(_state.local_process_index) if _state else None


def from_main(value: T) -> T:
    """Return the main process's `value` in every process, so that they agree despite rounding."""
    if not _state:
        return value
    from accelerate.utils import broadcast_object_list

    return cast(T, broadcast_object_list([value])[0])


def wait_for_all() -> None:
    if _state:
        _state.wait_for_everyone()
