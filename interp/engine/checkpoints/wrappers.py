"""Checkpoints whose language model sits inside a multimodal wrapper.

`transformers` loads some of them whole, such as Gemma's and Mistral's. Of others, such as Qwen3.5,
it loads only the language model, whose modules then have other paths than in the checkpoint.
"""

from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)

from interp.storage import read_json


def auto_class(config: Any, adapter: Path | None = None) -> Any:
    """The class that loads a checkpoint, with the module paths that any adapter names."""
    if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForCausalLM
    whole = type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING or (adapter and _names_wrapper(adapter))
    return AutoModelForImageTextToText if whole else AutoModelForCausalLM


def empty_wrapper(config: Any) -> Any:
    """The wrapper, without weights, from which the model with this `config` was taken, or None."""
    stored = Path(config.name_or_path) / "config.json"
    is_alone = config.name_or_path and config.get_text_config() is config
    if not (is_alone and stored.is_file() and "text_config" in read_json(stored)):
        return None
    whole = AutoConfig.from_pretrained(stored.parent, trust_remote_code=False)
    if type(whole) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return None
    with torch.device("meta"):
        return AutoModelForImageTextToText.from_config(whole)


def language_model_in(network: Any) -> Any:
    """The language model that loading this wrapper by name gives, on the wrapper's own weights.

    The result is None if the network is no wrapper, or one that is loaded whole.
    """
    config = network.config.get_text_config()
    alone = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(network.config), None)
    if config is network.config or alone is None or alone.config_class is not type(config):
        return None
    with torch.device("meta"):
        view = alone(config)
    setattr(view, view.base_model_prefix, network.get_decoder())
    view.set_output_embeddings(network.get_output_embeddings())
    return view


def _names_wrapper(adapter: Path) -> bool:
    with safe_open(adapter / "adapter_model.safetensors", "pt") as file:
        return any(".language_model." in name for name in file.keys())  # noqa: SIM118
