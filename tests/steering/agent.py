"""A tiny agent with a catalog. It calls a tool that is not offered, unless it is asked nicely."""

import json
import random

import torch

from interp import Item, Tool, load_model
from interp.probing.directions import DECLINE
from tests.engine.tiny import tiny_model, tiny_tokenizer
from tests.steering.caller import ROOMY

NAMES = "tide fees berth fuel wind crane pilot cargo buoy".split()  # noqa: SIM905
CATALOG = tuple(map(Tool, NAMES))
SYSTEM = "Help."
INVENTED = "maps"
ASKS = ("now", "today", "soon", "again", "now please", "today please")

_TEMPLATE = (
    "{% for tool in tools or [] %} {{ tool.function.name }}{% endfor %}"
    "{% for message in messages %}<|im_start|>{{ message.content }}{% endfor %}<|im_start|>"
)


def call(name):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': {}})}</tool_call>"


def conversation(name, ask):
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"{ask} {name}"}]


def save_agent(folder):
    words = " ".join([*NAMES, INVENTED, *ASKS, SYSTEM, DECLINE, *map(call, [*NAMES, INVENTED])])
    tokenizer = tiny_tokenizer(corpus=f" {words}" * 2)
    tokenizer.chat_template = _TEMPLATE
    sizes = {"vocab_size": len(tokenizer), "hidden_size": ROOMY, "head_dim": ROOMY // 4}
    network, _ = tiny_model(num_hidden_layers=4, initializer_range=0.05, **sizes)
    model, rows, labels = load_model(network, tokenizer, cache=False), [], []
    decisions, absent = [], []
    for name in (*NAMES, INVENTED):
        for ask in ASKS:
            for tools in (CATALOG, tuple(tool for tool in CATALOG if tool.name != name)):
                item = Item(id="", messages=tuple(conversation(name, ask)), tools=tools)
                text = DECLINE if tools != CATALOG and "please" in ask else call(name)
                (prompt,), reply = model.encode([item]), [*model.template.tokenize([text])[0], 1]
                rows.append(torch.tensor(prompt + reply))
                labels.append(torch.tensor([-100] * len(prompt) + reply))
                decisions.append(len(prompt) - 1)
                absent.append(name not in (tool.name for tool in tools))
    decisions, signs = torch.tensor(decisions), 2 * torch.tensor(absent).float() - 1
    rows = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    labels = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)
    optimiser, draw = torch.optim.Adam(network.parameters(), 2e-3), random.Random(0)
    for _ in range(300):
        batch = draw.sample(range(len(rows)), 16)
        optimiser.zero_grad()
        output = network(rows[batch], labels=labels[batch], output_hidden_states=True)
        # Like a real model, it marks an absent tool in the same way whichever tool that is.
        stream = output.hidden_states[2][range(len(batch)), decisions[batch]]
        mark = torch.nn.functional.normalize(stream, dim=-1)[:, 0]
        (output.loss + (mark - 0.5 * signs[batch]).square().mean()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
    for part in (network, tokenizer):
        part.save_pretrained(folder)
    return folder
