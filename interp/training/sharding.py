"""Reading and writing weights that FSDP has spread over several processes.

Every process must call these functions together.
"""

import os
from typing import Any

from torch import Tensor
from torch.distributed.tensor import DTensor, distribute_tensor

from interp.errors import InterpError

_SWITCH = "ACCELERATE_USE_FSDP"


def will_shard() -> bool:
    return os.environ.get(_SWITCH, "").lower() == "true"


def is_sharded(trainer: Any) -> bool:
    if trainer.is_deepspeed_enabled or (
        trainer.is_fsdp_enabled and not trainer.accelerator.is_fsdp2
    ):
        raise InterpError("Training shards with FSDP 2 alone. Launch it with configs/fsdp.yaml.")
    return bool(trainer.is_fsdp_enabled)


def replicate_on_cpus(device_type: str) -> None:
    """Turn FSDP off on CPUs, where Accelerate does not shard but clips gradients as if it did."""
    if device_type == "cpu":
        os.environ.pop(_SWITCH, None)


def whole(tensor: Tensor) -> Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def sharded_like(tensor: Tensor, parameter: Tensor) -> Tensor:
    if not isinstance(parameter, DTensor) or not tensor.ndim:
        return tensor
    return distribute_tensor(tensor, parameter.device_mesh, parameter.placements)


def copy_weights(sharded: Any, replica: Any) -> None:
    """The replica lacks the reference adapter that a trainer may have added."""
    sources = sharded.state_dict()
    for name, target in replica.state_dict().items():
        target.copy_(whole(sources[name]))
