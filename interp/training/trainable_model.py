"""Loading a model for training."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from interp import processes
from interp.engine import Model, load_model
from interp.engine.checkpoints import (
    locate,
    merge_adapter,
    read_adapter,
    read_network,
    read_tokenizer,
)
from interp.engine.hardware import choose_device, choose_dtype
from interp.engine.prompts import THINK_CLOSE, THINK_OPEN, ChatTemplate
from interp.engine.schema import ModelInfo
from interp.errors import InterpError, warn
from interp.training.config import TrainConfig

_THINK_SWITCH = (
    "{% if add_generation_prompt %}{{ " + repr(THINK_OPEN) + " }}"
    "{% if enable_thinking is defined and not enable_thinking %}{{ " + repr(THINK_CLOSE) + " }}"
    "{% endif %}{% endif %}"
)


@dataclass(frozen=True)
class TrainableModel:
    """One set of weights, which TRL trains and the engine samples from."""

    network: Any
    """What TRL trains: a `transformers` model, or a PEFT wrapper around one."""
    model: Model
    """The engine's view of the same weights."""
    revision: str | None
    mixed_precision: bool

    def describe(self) -> ModelInfo:
        return {**self.model.describe(), "revision": self.revision}


def load_trainable(
    source: str, config: TrainConfig, device: str | None, dtype: str | None
) -> TrainableModel:
    """Load a model with either all its weights or a LoRA made trainable, as `config` says."""
    from peft import LoraConfig, get_peft_model

    place = choose_device(device)
    if place.index is not None and processes.count() == 1 and torch.cuda.device_count() > 1:
        raise InterpError(
            f"The trainer would use every GPU it sees. Set CUDA_VISIBLE_DEVICES={place.index}, "
            "and leave out --device (device= in train)."
        )
    precision = choose_dtype(dtype, place)
    location, rank = locate(source), config.lora_rank
    # Trained weights stay in fp32, where a small update is not rounded away.
    network = read_network(
        location.weights, place, precision if rank else torch.float32, location.adapter
    )
    torch.manual_seed(config.seed)
    if location.adapter:
        network = read_adapter(network, location.adapter, trainable=True)
        if not rank:
            network = merge_adapter(network, location.adapter).requires_grad_()
        elif (stored_rank := getattr(network.active_peft_config, "r", None)) != rank:
            raise InterpError(
                f"{source} is an adapter of rank {stored_rank}, and training continues it. "
                f"Use --lora-rank {stored_rank} (lora_rank= in train), or leave it out to train "
                "all weights."
            )
    elif rank:
        lora = LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        network = get_peft_model(network, lora, revision=location.revision)
        on_hub = location.revision is not None
        base = source.partition("@")[0] if on_hub else str(Path(location.weights).resolve())
        network.active_peft_config.base_model_name_or_path = base
    tokenizer = read_tokenizer(location)
    added_switch = _prepare_tokenizer(tokenizer, teaches_thinking=_teaches_thinking(config))
    if added_switch and config.recipe == "grpo":
        warn(
            f"{source} has no thinking mode, and a reply that does not reason first earns nothing. "
            "Add --think off (think=False in train), or teach it to reason with the sft recipe."
        )
    model = replace(load_model(network, tokenizer, cache=False), name=source)
    return TrainableModel(
        network, model, location.revision, mixed_precision=precision == torch.bfloat16
    )


def _teaches_thinking(config: TrainConfig) -> bool:
    if config.think is None:
        return config.recipe == "sft" or bool(config.samples_think)
    return config.think


def _prepare_tokenizer(tokenizer: Any, *, teaches_thinking: bool) -> bool:
    """Add a padding token, and a thinking switch to a chat template that will need one.

    The tokenizer is saved with each checkpoint, which therefore keeps the changed template. The
    result says whether a switch was added.
    """
    template = ChatTemplate(tokenizer)
    needs_switch = teaches_thinking and not (template.has_switch or template.think)
    if needs_switch:
        tokenizer.chat_template = template.text.removesuffix("\n") + _THINK_SWITCH
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return needs_switch
