"""The model families: each one's own class, a tiny configuration, and its real chat template."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from tests.engine.tiny import SIZES, WIDTH, chat_template, tiny_tokenizer
from tests.families import syntaxes
from tests.needs import unavailable

CHECKS = {
    "loading": "load",
    "sites": "sites",
    "tools": "tools",
    "parsing": "parse",
    "thinking": "think",
    "decision": "decision",
    "targets": "targets",
    "applied": "`applied`",
    "weights": "weights",
    "lora": "LoRA",
}
"""The name of each check, and the heading of its column in the manual."""

_VOCABULARY = 416
_CORPUS = (
    "assistant\nanalysis\nfinal\ncommentary\nthought\n the tool to call a function with name and "
    'arguments {"type": "string", "description": "parameters", "properties"} system user'
)


@dataclass(frozen=True)
class Family:
    name: str
    own_class: str
    """The class that the family's checkpoints name in config.json."""
    template: str
    """The name of a template that TRL ships, or the Hub id of a model that has it."""
    syntax: syntaxes.Syntax
    text: dict = field(default_factory=dict)
    """What the language model's configuration needs beyond the common sizes."""
    wrapper: dict | None = None
    failures: dict = field(default_factory=dict)
    """The reason for each check that is known to fail."""

    def tokenizer(self):
        tokenizer, syntax = tiny_tokenizer(None, _CORPUS), self.syntax
        ends = [syntax.end, syntax.call_end or syntax.end]
        tokenizer.add_tokens([*syntax.special_tokens, *ends], special_tokens=True)
        tokenizer.eos_token = syntax.end
        on_hub = "/" in self.template
        tokenizer.chat_template = (_from_hub if on_hub else chat_template)(self.template)
        return tokenizer

    def save(self, folder):
        tokenizer, own_class = self.tokenizer(), getattr(transformers, self.own_class)
        text = SIZES | {"vocab_size": _VOCABULARY, "eos_token_id": tokenizer.eos_token_id}
        text |= {"max_position_embeddings": 8192} | self.text
        settings = text if self.wrapper is None else {"text_config": text, **self.wrapper}
        torch.manual_seed(0)
        network = own_class(own_class.config_class(**settings))
        for name, buffer in network.named_buffers():
            if name.endswith("layer_scalar"):
                buffer.fill_(0.7)  # It starts at 1, which would hide it.
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    def load_in_own_class(self, folder):
        return getattr(transformers, self.own_class).from_pretrained(folder)


def _from_hub(repository):
    name = "chat_template.jinja"
    try:
        path = try_to_load_from_cache(repository, name) or hf_hub_download(repository, name)
    except Exception as error:
        unavailable(f"Cannot get the chat template of {repository}: {error}")
    return Path(path).read_text(encoding="utf-8")


# Each encoder is as deep as the language model, so that it could be mistaken for it.
_VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "patch_size": 4,
}
_SLIDING = {"sliding_window": 64, "layer_types": ["sliding_attention", *["full_attention"] * 2]}
_QWEN3_5 = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 10000.0,
        "partial_rotary_factor": 1.0,
        "mrope_section": [2, 1, 1],
    },
}
_QWEN3_5_VISION = {
    "depth": 3,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_heads": 2,
    "out_hidden_size": WIDTH,
    "num_position_embeddings": 16,
    "patch_size": 4,
}
_GEMMA4 = _SLIDING | {"global_head_dim": 16, "pad_token_id": 2, "final_logit_softcapping": 30.0}
_GEMMA4_VISION = _VISION | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 16}
_GRANITE = {
    "shared_intermediate_size": 48,
    "residual_multiplier": 0.3,
    "logits_scaling": 4.0,
    "mamba_n_heads": 4,
    "mamba_d_state": 8,
    "mamba_chunk_size": 32,
}
_GRANITE_TEMPLATE = "ibm-granite/granite-4.0-350m"
_ONLY_EXPERTS = (
    "Every MLP is a routed expert, so no neuron sees every token and a gate cannot be compiled. "
    "The intervention runs under hooks, or exports as a control vector."
)

FAMILIES = [
    Family("Llama 3", "LlamaForCausalLM", "llama3_1", syntaxes.LLAMA),
    Family("Qwen2.5", "Qwen2ForCausalLM", "qwen2_5", syntaxes.QWEN2),
    Family("Qwen3", "Qwen3ForCausalLM", "qwen3", syntaxes.QWEN3),
    Family(
        "Qwen3.5",
        "Qwen3_5ForConditionalGeneration",
        "qwen3_5_think",
        syntaxes.QWEN3_5,
        _QWEN3_5,
        {"vision_config": _QWEN3_5_VISION},
    ),
    Family(
        "Gemma 3",
        "Gemma3ForConditionalGeneration",
        "gemma3",
        syntaxes.GEMMA3,
        _SLIDING | {"query_pre_attn_scalar": 8},
        {"vision_config": _VISION | {"image_size": 8}, "mm_tokens_per_image": 4},
    ),
    Family(
        "Gemma 4 E2B, E4B",
        "Gemma4ForConditionalGeneration",
        "gemma4_v5",
        syntaxes.GEMMA4,
        _GEMMA4
        | {
            "vocab_size_per_layer_input": _VOCABULARY,
            "hidden_size_per_layer_input": 8,
            "num_kv_shared_layers": 1,
        },
        {"vision_config": _GEMMA4_VISION},
    ),
    Family(
        "Gemma 4 26B-A4B",
        "Gemma4ForConditionalGeneration",
        "gemma4_v10",
        syntaxes.GEMMA4,
        _GEMMA4
        | {
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "enable_moe_block": True,
            "num_experts": 4,
            "top_k_experts": 2,
            "moe_intermediate_size": 16,
        },
        {"vision_config": _GEMMA4_VISION},
    ),
    Family("Mistral", "MistralForCausalLM", "mistral", syntaxes.MISTRAL),
    Family(
        "Mistral3",
        "Mistral3ForConditionalGeneration",
        "mistral_medium_3_5_v2",
        syntaxes.MISTRAL3,
        {"model_type": "mistral"},
        {"vision_config": _VISION | {"model_type": "pixtral", "image_size": 8, "head_dim": 8}},
    ),
    Family(
        "gpt-oss",
        "GptOssForCausalLM",
        "gptoss",
        syntaxes.HARMONY,
        _SLIDING | {"num_local_experts": 4, "num_experts_per_tok": 2},
        failures={"weights": _ONLY_EXPERTS, "lora": _ONLY_EXPERTS},
    ),
    Family(
        "Granite 4",
        "GraniteMoeHybridForCausalLM",
        _GRANITE_TEMPLATE,
        syntaxes.GRANITE,
        _GRANITE
        | {
            "layer_types": ["attention"] * 3,
            "num_local_experts": 0,
            "position_embedding_type": "rope",
        },
    ),
    Family(
        "Granite 4 H",
        "GraniteMoeHybridForCausalLM",
        _GRANITE_TEMPLATE,
        syntaxes.GRANITE,
        _GRANITE
        | {
            "layer_types": ["mamba", "attention", "mamba"],
            "num_local_experts": 4,
            "num_experts_per_tok": 2,
        },
    ),
    Family("Phi-4-mini", "Phi3ForCausalLM", "phi4_mini", syntaxes.PHI),
]
