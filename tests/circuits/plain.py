"""Tiny models whose norms and biases matter, and plain `transformers` readings of them."""

from functools import cache

import pytest
import torch

import interp
from interp import Item, Tool
from tests.engine.tiny import ARCHITECTURES, tiny_model

EVERY_ARCHITECTURE = [*ARCHITECTURES, "granitemoehybrid"]
PROMPTS = [[0, 5, 6, 7, 8, 9, 10], [0, 5, 6, 7, 20], [0, 30, 31, 32]]
TOKEN, OTHER = 40, 41

_SHORT_TEMPLATE = (
    "<s>{% for tool in tools or [] %}{{ tool | tojson }} {% endfor %}"
    "{% for message in messages %}{{ message.content }} {% endfor %}<|im_start|>"
)
_SETTINGS = {
    "gemma2": {"final_logit_softcapping": 1.5},
    "olmo2": {"attention_bias": True},
    "granite": {"embedding_multiplier": 3.0},
    "granitemoehybrid": {"layer_types": ["attention"] * 3, "logits_scaling": 4.0},
}


def network_of(architecture):
    """As initialised, every gain is 1 and every bias is 0, which would hide mistakes."""
    network, tokenizer = tiny_model(architecture, **_SETTINGS.get(architecture, {}))
    if architecture == "qwen2":
        tokenizer.chat_template = _SHORT_TEMPLATE
    for parameter in network.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.3 * torch.randn_like(parameter)
    return network.requires_grad_(False), tokenizer


@cache
def loaded(architecture="llama"):
    return interp.load_model(*network_of(architecture), cache=False, think=False)


@cache
def plain(architecture="llama"):
    """The same weights, which interp has never touched."""
    network, _ = network_of(architecture)
    network.set_attn_implementation("eager")
    return network


def true_logits(network, prompts=PROMPTS):
    return torch.stack([network(torch.tensor([prompt])).logits[0, -1] for prompt in prompts])


def request(number=0, condition="near_miss", query="Tide at Oban?", tools=("fees",)):
    return Item(
        id=f"{number}/{condition}",
        messages=({"role": "user", "content": query},),
        tools=tuple(Tool(name, f"Gets {name}.") for name in tools),
        condition=condition,
        group=str(number),
    )


def close_to(value, tolerance=1e-4):
    return pytest.approx(float(value), abs=tolerance)
