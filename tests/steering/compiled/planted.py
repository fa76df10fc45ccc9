"""A gate compiled into a tiny random model. Its judge finds fault with every reply."""

import torch

import interp
from tests.engine.tiny import tiny_model
from tests.steering.caller import ROOMY, TEMPLATE, TURN_START, items

ITEMS = items()
TEST = [item for item in ITEMS if item.split == "test"]
OPTIONS = {
    "max_new_tokens": 4,
    "judge": lambda item, text: "invented_result",
    "formats": (),
    "rivals": False,
}


def save_model(folder, architecture, **overrides):
    network, tokenizer = tiny_model(
        architecture,
        num_hidden_layers=4,
        initializer_range=0.05,
        hidden_size=ROOMY,
        head_dim=ROOMY // 4,
        **overrides,
    )
    tokenizer.chat_template = TEMPLATE + TURN_START
    network.save_pretrained(folder, max_shard_size="600KB")
    tokenizer.save_pretrained(folder)
    return folder


@torch.no_grad()
def last_logits(network, prompts):
    return torch.stack([network(torch.tensor([prompt])).logits[0, -1] for prompt in prompts])


def plant(source):
    model = interp.load_model(source, cache=False)
    return model, interp.steer(model, ITEMS, **OPTIONS)
