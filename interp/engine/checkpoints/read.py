"""Reading a checkpoint's files, and refusing those that would load only in part."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from transformers import AutoConfig, AutoTokenizer
from transformers.utils import logging

from interp.engine.checkpoints import quantised
from interp.engine.checkpoints.hub_files import PROCESSOR_TEMPLATE, TOKENIZER_FILES
from interp.engine.checkpoints.resolve import Location
from interp.engine.checkpoints.sizes import expanded_bytes, stored_bytes
from interp.engine.checkpoints.wrappers import auto_class
from interp.engine.hardware.devices import total_memory
from interp.errors import InterpError, warn
from interp.storage import read_json

_BAD_FILES = (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError)


def read_tokenizer(location: Location) -> Any:
    """Load the tokenizer. An adapter's tokenizer or chat template replaces the base model's."""
    folders = [folder for folder in (location.adapter, location.weights) if folder]
    tokenizer_folder = next(
        (f for f in folders if any((f / n).exists() for n in TOKENIZER_FILES)), None
    )
    if tokenizer_folder is None:
        raise InterpError(
            f"{folders[0]} has no tokenizer. Save one there with `tokenizer.save_pretrained`."
        )
    with _reading(tokenizer_folder):
        tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder, trust_remote_code=False)
    if (template := folders[0] / "chat_template.jinja").exists():
        tokenizer.chat_template = template.read_text(encoding="utf-8")
    elif (
        not tokenizer.chat_template and (template := location.weights / PROCESSOR_TEMPLATE).exists()
    ):
        tokenizer.chat_template = read_json(template).get("chat_template")
    return tokenizer


def read_network(
    folder: Path, device: torch.device, dtype: torch.dtype, adapter: Path | None = None
) -> Any:
    """Load full weights as a `transformers` model, and refuse them if any are missing.

    `adapter` is the folder of an adapter that will be attached, whose module paths must exist.
    """
    with _reading(folder):
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        options: dict[str, Any] = {}
        needed = stored_bytes(folder, dtype)
        if settings := quantised.quantisation_of(config):
            options["config"] = config
            if not quantised.prepare(settings, folder):
                needed = expanded_bytes(config, dtype)
        if config._attn_implementation not in (None, "eager", "sdpa"):
            # Any other may be a kernel from the Hub, or fall back to one.
            options["attn_implementation"] = None
        _refuse_if_too_large(folder, needed, device, dtype)
        network, report = auto_class(config, adapter).from_pretrained(
            folder,
            dtype=dtype,
            device_map="auto" if device == torch.device("cuda") else device,
            use_safetensors=True,
            trust_remote_code=False,
            # Kernels from the Hub are remote code too, and newer versions fetch them unasked.
            use_kernels=False,
            output_loading_info=True,
            **options,
        )
    _check_names(folder, missing=report["missing_keys"], unused=report["unexpected_keys"])
    quantised.keep_gradients(network)
    return network


def read_adapter(network: Any, folder: Path, *, trainable: bool = False) -> Any:
    """Attach a PEFT adapter to the network, and return the wrapped model."""
    from peft import PeftModel, get_peft_model_state_dict

    with _reading(folder), warnings.catch_warnings(action="ignore"):
        with safe_open(folder / "adapter_model.safetensors", "pt") as file:
            stored = set(file.keys())
        # PEFT would read the file onto the first GPU, wherever the network is.
        adapted = PeftModel.from_pretrained(
            network, folder, is_trainable=trainable, torch_device="cpu"
        )
    if adapted.active_peft_config.is_prompt_learning:
        raise InterpError(f"{folder} is a soft prompt. Only adapters that change weights load.")
    expected = set(get_peft_model_state_dict(adapted, save_embedding_layers=False))
    _check_names(folder, missing=expected - stored, unused=stored - expected)
    return adapted


def merge_adapter(adapted: Any, folder: Path) -> Any:
    """The network with the adapter added into copies of its weights."""
    with _reading(folder):
        return adapted.merge_and_unload(safe_merge=True)


def _check_names(folder: Path, *, missing: Collection[str], unused: Collection[str]) -> None:
    if missing:
        instead = f" It has {min(unused)} instead." if unused else ""
        raise InterpError(
            f"{folder} lacks {len(missing)} weights, such as {min(missing)}, which would be left "
            f"untrained.{instead} Unwrap the model (torch.compile, FSDP, PEFT) and save it again."
        )
    if unused:
        warn(f"{folder} has {len(unused)} weights that the model does not use, like {min(unused)}.")


def _refuse_if_too_large(
    folder: Path, needed: int, device: torch.device, dtype: torch.dtype
) -> None:
    if needed > 0.9 * (present := total_memory(device)):
        fix = "a larger device or a smaller model"
        if dtype == torch.float32:
            fix = '--dtype bf16 (in Python, dtype="bf16")'
        raise InterpError(
            f"The weights in {folder} need {needed / 1e9:.1f} GB, and {device} has "
            f"{present / 1e9:.1f} GB. Use {fix}."
        )


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the progress bars and log messages of `transformers` during the block."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    """Hide the loading report, which is checked separately, and explain any failure to load."""
    try:
        with quiet():
            yield
    except ImportError as error:
        raise InterpError(f"Cannot load {folder}: {str(error).strip()}") from error
    except _BAD_FILES as error:
        cause = str(error).strip().partition("\n")[0]
        if "custom code" in cause:
            fix = "Remote code is never run: load the model yourself and pass it to `load_model`."
        else:
            fix = "Check that its files are whole and belong to one causal language model."
        raise InterpError(f"Cannot load {folder}: {cause} {fix}") from error
