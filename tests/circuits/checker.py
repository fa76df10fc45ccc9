"""A tiny model with a planted head, which sees the wrong tool and makes the model decline."""

import torch

from interp import Call, Item, Tool, load_model
from tests.engine.tiny import tiny_model

CHECKER = (1, 2)
"""The layer and number of the planted head."""

_OPEN, _REST, _DECLINE = "<tool_call>", '{"name": "tide", "arguments": {}}</tool_call>', "Sorry,"
_TEMPLATE = (
    "Tools: {% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}"
    "{% for message in messages %}{{ message.content }}{% endfor %} =:"
)
_ALWAYS, _WRONG_TOOL, _SEEN, _OPENED, _DONE = range(5)


def checker_items(groups=12):
    return [
        Item(
            id=f"{number}/{condition}",
            messages=({"role": "user", "content": str(9 + 13 * number)},),
            tools=(Tool(tool),),
            condition=condition,
            group=str(number),
            split="train" if number % 2 else "test",
            expected=(Call("tide"),) if condition == "control" else (),
        )
        for number in range(groups)
        for condition, tool in (("control", "tide"), ("distractor", "fees"))
    ]


@torch.no_grad()
def checker(strength=1.0):
    """`strength` scales the planted head. All else writes noise, to other dimensions."""
    network, tokenizer = tiny_model(
        vocab_size=400, num_key_value_heads=4, tie_word_embeddings=False
    )
    tokenizer.chat_template = _TEMPLATE
    tokenizer.add_tokens([_OPEN, _REST, _DECLINE, "tide", "fees"])
    opening, rest, decline, fees = tokenizer.convert_tokens_to_ids([_OPEN, _REST, _DECLINE, "fees"])
    embedding, head = network.model.embed_tokens.weight, network.lm_head.weight
    embedding[:, :5], embedding[:, _ALWAYS] = 0, 10
    embedding[fees, _WRONG_TOOL] = embedding[opening, _OPENED] = 10
    embedding[[rest, decline], _DONE] = 10
    for block in network.model.layers:
        for projection in (block.self_attn.o_proj, block.mlp.down_proj):
            projection.weight *= 0.05
            projection.weight[:5] = 0
    attention, first = network.model.layers[CHECKER[0]].self_attn, 8 * CHECKER[1]
    attention.q_proj.weight[first : first + 8] = attention.v_proj.weight[first] = 0
    attention.v_proj.weight[first, _WRONG_TOOL], attention.o_proj.weight[_SEEN, first] = 1, strength
    head[:] = 0
    head[opening, _ALWAYS], head[decline, _SEEN] = 2, 80
    head[rest, _OPENED] = head[tokenizer.eos_token_id, _DONE] = 20
    return load_model(network, tokenizer, cache=False)


def says_sorry(item, text):
    return "decline" if text == _DECLINE else "unsure"
