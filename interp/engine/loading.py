"""`load_model`, which turns a model's name or a network in memory into a `Model`."""

import copy
from pathlib import Path
from typing import Any, get_args

import torch

from interp.engine.checkpoints.read import merge_adapter, read_adapter, read_network, read_tokenizer
from interp.engine.checkpoints.resolve import locate
from interp.engine.checkpoints.weights import adapter_hash, list_weights
from interp.engine.hardware.devices import choose_device, choose_dtype, release_memory
from interp.engine.model import Model
from interp.engine.options import BackendName, LoadOptions, check_load_options
from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.runtime import ModelRuntime
from interp.errors import InterpError, check_choices
from interp.progress import announce
from interp.storage import cache_folder
from interp.storage.shards import Cache

Source = Model | str | Path
"""A loaded model, or a name that `load_model` accepts."""


def load_model(
    source: Any,
    tokenizer: Any = None,
    *,
    backend: BackendName = "native",
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    think: bool | None = None,
    cache: str | Path | bool = True,
) -> Model:
    """Load a causal language model.

    Loading ends with a self-check on a few short prompts. It finds out which hook sites and which
    kinds of batch give the same numbers as a plain forward pass, and only those are used.

    Args:
        source: A Hub id, `id@revision`, `ref:NAME` for a checkpoint that ships with interp, a
            folder of full weights or of a PEFT adapter, or a `transformers` model in memory.
        tokenizer: The tokenizer. It is required for a model in memory.
        backend: The library that hooks the model: "native" (plain torch), "transformer-lens" or
            "nnsight".
        device: Such as "cpu" or "cuda:1". The default is a GPU if there is one.
        dtype: "fp32" or "bf16". The default is bf16 on a CUDA device that supports it, and
            otherwise fp32.
        think: Whether replies begin with reasoning. None keeps the chat template's default.
        cache: The folder in which results are cached. True means the default folder, and False
            turns the disk cache off.

    Returns:
        The loaded `Model`.

    Raises:
        InterpError: If the model cannot be found, its files are incomplete or pickled, it does not
            fit in memory, or it fails the self-check.

    Example:
        ```python
        model = interp.load_model("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
        print(model.n_layers, model.d_model)
        ```
    """
    check_choices("backend", [backend], get_args(BackendName))
    if think not in (None, True, False):
        raise InterpError(f"think is {think!r}. Use True, False or None.")
    if isinstance(source, tuple):
        source, tokenizer = source
    borrowed = not isinstance(source, str | Path)
    if borrowed:
        network = _unwrap(source, tokenizer, device, dtype)
        if backend == "transformer-lens":
            network, borrowed = copy.deepcopy(network), False
        name, revision = network.config.name_or_path or type(network).__name__, None
        weights = list_weights(network, None)
        adapter = "in memory" if getattr(network, "peft_config", None) else None
    else:
        device = choose_device(device)
        dtype = choose_dtype(dtype, device)
        location = locate(str(source))
        name, revision = str(source), location.revision
        tokenizer = tokenizer or read_tokenizer(location)
        network = read_network(location.weights, device, dtype, location.adapter)
        adapted = location.adapter and read_adapter(network, location.adapter)
        weights = list_weights(network, location.weights)
        adapter = adapter_hash(location.adapter) if location.adapter else None
        # Merging is faster to run, but in bf16 it would round part of a small adapter away.
        if location.adapter and dtype == torch.float32:
            network = merge_adapter(adapted, location.adapter)
    folder = cache_folder() if cache is True else Path(cache).expanduser() if cache else None
    runtime = ModelRuntime(network, tokenizer, backend, borrowed)
    if notes := runtime.capabilities.switched_off():
        announce(f"{name}: {' '.join(notes)}")
    return Model(
        name=name,
        revision=revision,
        runtime=runtime,
        template=ChatTemplate(tokenizer).with_think(think),
        cache=Cache(folder),
        weights=weights,
        adapter_hash=adapter,
    )


def check_source(source: Any) -> None:
    """Locate a named model early, so that a wrong name is reported before any long work."""
    if isinstance(source, str | Path):
        locate(str(source))


def open_model(source: Source, loading: LoadOptions) -> Model:
    """Return `source` as a `Model`, loading it if it is a name.

    Memory left by earlier models is freed before loading. Of the options, only `think` applies to a
    model that is already loaded.
    """
    check_load_options(loading)
    if isinstance(source, Model):
        return source if loading.get("think") is None else source.with_think(loading["think"])
    if not isinstance(source, str | Path):
        raise InterpError(
            f"A {type(source).__name__} is not a loaded model. Give a name, or for a model in "
            "memory, interp.load_model(model, tokenizer)."
        )
    release_memory()
    return load_model(source, **loading)


def inner_network(model: Any) -> Any:
    """The `transformers` model inside any torch.compile or PEFT wrapper."""
    network = getattr(model, "_orig_mod", model)
    return network.get_base_model() if hasattr(network, "get_base_model") else network


def _unwrap(model: Any, tokenizer: Any, device: Any, dtype: Any) -> Any:
    """Check a model in memory against the requested device and dtype, and return its network."""
    network = inner_network(model)
    if not hasattr(network, "generation_config") or tokenizer is None:
        raise InterpError(
            "Pass a model's name, or a `transformers` causal language model and its tokenizer: "
            "load_model(model, tokenizer)."
        )
    moved = device is not None and choose_device(device).type != network.device.type
    if moved or (dtype is not None and choose_dtype(dtype, network.device) != network.dtype):
        raise InterpError(
            f"The model in memory is {network.dtype} on {network.device}, and it is never changed "
            "for you. Call `model.to(...)` first, or leave out device and dtype."
        )
    return network
