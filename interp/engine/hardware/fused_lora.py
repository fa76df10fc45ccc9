"""A leaner forward pass for PEFT's LoRA layers on a model in bf16, on a CPU.

Such an adapter is not merged, because bf16 would round a small change to a weight away. PEFT keeps
it in fp32, and converts each layer's input and output. Here the adapter's factors are converted
instead, which changes its share of the output by under one percent.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from interp.engine.hardware.kernels import suits_kernels


def fused_lora(module: Any) -> Callable[[Tensor], Tensor] | None:
    """A `forward` for the adapter's present weights, or None if this is no plain LoRA in bf16."""
    if not _is_plain_lora(module):
        return None
    (name,) = module.active_adapters
    down, up = (part[name].weight.detach() for part in (module.lora_A, module.lora_B))
    down, up = down.T.bfloat16().contiguous(), (module.scaling[name] * up.T).bfloat16().contiguous()

    def forward(inputs: Tensor) -> Tensor:
        flat = inputs.flatten(0, -2)
        output: Tensor = module.base_layer(flat).addmm_(flat @ down, up)
        return output.unflatten(0, inputs.shape[:-1])

    return forward


def _is_plain_lora(module: Any) -> bool:
    kind = type(module)
    if (kind.__module__, kind.__name__) != ("peft.tuners.lora.layer", "Linear"):
        return False
    base, names = module.base_layer, module.active_adapters
    return (
        type(base) is nn.Linear
        and base.weight.dtype == torch.bfloat16
        and suits_kernels(base.weight)
        and len(names) == 1
        and names[0] in module.lora_A
        and module.lora_B[names[0]].bias is None
        and not (module.lora_variant or module.merged or module.disable_adapters)
        and "forward" not in vars(module)
        # A caller's hook on one of its parts must see what it would see under PEFT.
        and not any(m._forward_hooks or m._forward_pre_hooks for m in list(module.modules())[1:])
    )
