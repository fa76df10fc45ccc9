"""Loading quantised checkpoints without the kernels that `transformers` would fetch from the Hub.

Such kernels are remote code. A form that needs them is expanded to plain weights if `transformers`
can do that, and is refused if it cannot. Other forms stay packed, and their own library runs them.
"""

import logging
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from torch import Tensor

from interp.errors import InterpError
from interp.storage import read_json

_EXPANDED = ("fp8", "mxfp4", "metal", "compressed-tensors")
_PACKED = ("bitsandbytes", "awq", "gptq", "hqq", "quanto", "torchao")


def is_quantised(folder: Path) -> bool:
    config = read_json(folder / "config.json")
    return any(c.get("quantization_config") for c in (config, config.get("text_config") or {}))


def quantisation_of(config: Any) -> dict[str, Any] | None:
    """The quantisation settings in a checkpoint's configuration, or None if it has none."""
    stated = (getattr(c, "quantization_config", None) for c in (config, config.get_text_config()))
    return next(filter(None, stated), None)


def prepare(settings: dict[str, Any], folder: Path) -> bool:
    """Change a checkpoint's settings so that it loads without fetching a kernel.

    Returns:
        Whether the weights stay packed in memory.
    """
    is_bitsandbytes = settings.get("load_in_4bit") or settings.get("load_in_8bit")
    method = "bitsandbytes" if is_bitsandbytes else str(settings.get("quant_method")).lower()
    if method in _EXPANDED:
        settings["dequantize"] = True
        return False
    if method not in _PACKED:
        raise InterpError(
            f"{folder} is quantised with {method}, which is not known to run without remote code. "
            "Use the model's unquantised checkpoint, or load it yourself and pass it to "
            "`load_model`."
        )
    if is_bitsandbytes:
        _import_without_kernels("bitsandbytes")
    return True


def keep_gradients(network: Any) -> None:
    """Stop bitsandbytes from repacking 4-bit layers for a CPU kernel that passes no gradients."""
    for module in network.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False


def tensors_of(network: Any) -> dict[str, Tensor]:
    """The network's `state_dict`, or what stands in for it if bitsandbytes has repacked a layer.

    Asking such a layer for its state would unpack it again, and leave its scales out of order.
    """
    parameters = dict(network.named_parameters())
    scales = {
        f"{name}.absmax": parameter.quant_state.absmax
        for name, parameter in parameters.items()
        if getattr(getattr(parameter, "quant_state", None), "packing_format_for_cpu", False)
    }
    return parameters | scales if scales else dict(network.state_dict())


def _import_without_kernels(name: str) -> None:
    """Import a library that fetches a kernel on import if it can import the `kernels` package."""
    installed, logger = sys.modules.get("kernels"), logging.getLogger(name)
    level = logger.level
    sys.modules["kernels"] = None  # type: ignore[assignment]
    # It would advise the user to install that package.
    logger.setLevel(logging.ERROR)
    try:
        # `transformers` says how to install a library that is missing.
        with suppress(ImportError):
            import_module(name)
    finally:
        logger.setLevel(level)
        del sys.modules["kernels"]
        if installed:
            sys.modules["kernels"] = installed
