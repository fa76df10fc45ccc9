"""Tiny random models of real architectures, with the real chat templates that TRL ships."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

LAYERS, WIDTH = 3, 32

SIZES = {
    "vocab_size": 384,
    "hidden_size": WIDTH,
    "intermediate_size": 48,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 2048,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": None,
}

_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}

# architecture: (chat template, what its configuration needs beyond the common sizes)
ARCHITECTURES = {
    "llama": ("smollm2", {}),
    "qwen2": ("qwen2_5", {}),
    "qwen3": ("qwen3", {}),
    "qwen3_moe": ("qwen3", _EXPERTS),
    "deepseek_v3": (
        "deepseek_r1_distill",
        {
            "n_routed_experts": 4,
            "num_experts_per_tok": 2,
            "moe_intermediate_size": 16,
            "n_group": 1,
            "topk_group": 1,
            "first_k_dense_replace": 1,
            "num_key_value_heads": 4,
            "kv_lora_rank": 8,
            "q_lora_rank": 8,
            "qk_rope_head_dim": 8,
            "qk_nope_head_dim": 4,
            "v_head_dim": 8,
        },
    ),
    "mistral": ("mistral", {"sliding_window": 12}),
    "gemma2": ("gemma", {"sliding_window": 12, "query_pre_attn_scalar": 8}),
    "gemma3_text": ("gemma3", {"sliding_window": 12, "query_pre_attn_scalar": 8}),
    "phi3": ("phi3", {}),
    "olmo2": ("olmo3_instruct", {}),
    "granite": ("llama3_1", {"residual_multiplier": 0.3, "logits_scaling": 4.0}),
    "gpt_neox": ("llama3_2", {}),
    "lfm2": ("lfm2", {"layer_types": ["conv", "full_attention", "conv"]}),
    "gpt2": (None, {}),
}

# These differ in their MLP alone, so only the tests of compiled gates run them.
_OTHER_MLPS = {
    "granitemoehybrid": (
        "qwen2_5",
        {
            "layer_types": ["attention"] * 4,
            "num_local_experts": 0,
            "shared_intermediate_size": 48,
            "residual_multiplier": 0.3,
            "position_embedding_type": "rope",
            "mamba_n_heads": 4,
        },
    ),
    "qwen2_moe": ("qwen2_5", _EXPERTS | {"shared_expert_intermediate_size": 48}),
}

_CORPUS = (
    "You are a helpful assistant with access to the tools listed below. To call a tool, reply with "
    '<tool_call>{"name": "tool", "arguments": {}}</tool_call> {"type": "object", "properties": '
    '{"type": "string", "description": "the user", "required": [], "parameters": "function"}}'
    " system"
)


def chat_template(name):
    folder = Path(find_spec("trl").origin).parent / "chat_templates"
    return (folder / f"{name}.jinja").read_text(encoding="utf-8")


@cache
def _byte_pairs(corpus):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=384,
        special_tokens=["<s>", "<|im_end|>", "<|im_start|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([corpus], trainer)
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return core.to_str()


def tiny_tokenizer(template="smollm2", corpus=_CORPUS):
    """It adds a BOS token of its own and has no pad token."""
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_byte_pairs(corpus)),
        bos_token="<s>",
        eos_token="<|im_end|>",
        chat_template=template and chat_template(template),
    )


def tiny_model(architecture="llama", seed=0, **overrides):
    template, extra = (ARCHITECTURES | _OTHER_MLPS)[architecture]
    common = dict(SIZES)
    torch.manual_seed(seed)
    if architecture in ("gpt2", "gpt_neox"):
        # They have no such setting, and TransformerLens would believe it.
        del common["num_key_value_heads"]
    config = AutoConfig.for_model(architecture, **common | extra | overrides)
    return AutoModelForCausalLM.from_config(config).eval(), tiny_tokenizer(template)


def save_tiny(folder, architecture="llama", seed=0, **overrides):
    for part in tiny_model(architecture, seed, **overrides):
        part.save_pretrained(folder)
    return Path(folder)
