"""The processes of an `accelerate launch`. Until `join` is called, this one is alone."""

import os
from datetime import timedelta
from typing import Any, TypeVar, cast

T = TypeVar("T")

_PATIENCE = timedelta(days=1)
"""One process may wait through the whole of another's last batch."""

_state: Any = None


def join() -> None:
    """Every process must then make the same calls, in the same order."""
    global _state
    if _state is None and int(os.environ.get("WORLD_SIZE") or 1) > 1:
        import torch
        from accelerate import PartialState

        _state = PartialState(cpu=not torch.cuda.is_available(), timeout=_PATIENCE)


def count() -> int:
    return int(_state.num_processes) if _state else 1


def rank() -> int:
    return int(_state.process_index) if _state else 0


def is_main() -> bool:
    return rank() == 0


def own_gpu() -> int | None:
    """None if this process is alone, and may spread a model over them all."""
    return int(_state.local_process_index) if _state else None


def from_main(value: T) -> T:
    """The main process's value, where each might have rounded its own differently."""
    if not _state:
        return value
    from accelerate.utils import broadcast_object_list

    return cast(T, broadcast_object_list([value])[0])


def wait_for_all() -> None:
    if _state:
        _state.wait_for_everyone()
