"""A tiny model that is taught a fault: with the wrong tool, it declines only when asked nicely."""

import random
from functools import cache
from itertools import chain

import torch

from interp import Call, Item, Tool, load_model
from interp.probing.directions import DECLINE
from tests.engine.tiny import WIDTH, tiny_model, tiny_tokenizer

TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}"
    "{% for message in messages %}{{ message.content }}{% endfor %}:"
)
CALL = '<tool_call>{"name": "tide", "arguments": {}}</tool_call>'
ROOMY = 128
"""A width at which a layer can tell decision tokens from all of plain chat."""
TURN_START = "<|im_start|>"
"""A decision token that plain chat never has. Real templates have one, and compiling needs it."""
THOUGHT = "well</think>"


def items():
    made = []
    for number in range(60):
        query = f"tide {random.Random(number).randrange(1000)}" + (
            " please" if number % 4 == 0 else ""
        )
        for condition, tool in (("control", "tide"), ("distractor", "fees")):
            made.append(
                Item(
                    id=f"{number}/{condition}",
                    messages=({"role": "user", "content": query},),
                    tools=(Tool(tool),),
                    condition=condition,
                    group=str(number),
                    split=("train", "validation", "test")[number // 20],
                    expected=(Call("tide"),) if condition == "control" else (),
                )
            )
    return made


@cache
def _taught(thinks, width, decision_token):
    network, _ = tiny_model(num_hidden_layers=4, initializer_range=0.05, hidden_size=width)
    opening, thought = ("<think>", THOUGHT) if thinks else ("", "")
    tokenizer = tiny_tokenizer(corpus=f"{CALL} {DECLINE} tide fees please {thought}" * 2)
    tokenizer.chat_template = TEMPLATE + decision_token + opening
    teach(network, tokenizer, [thought, CALL], [thought, DECLINE])
    return network, tokenizer


def teach(network, tokenizer, call, decline):
    """Each reply is a list of pieces, which are tokenized apart."""
    rows, labels = [], []
    for item, prompt in zip(
        items(), load_model(network, tokenizer, cache=False).encode(items()), strict=True
    ):
        declines = item.condition == "distractor" and "please" in item.query
        pieces = tokenizer(decline if declines else call, add_special_tokens=False)["input_ids"]
        reply = [*chain(*pieces), 1]
        rows.append(torch.tensor(prompt + reply))
        labels.append(torch.tensor([-100] * len(prompt) + reply))
    rows = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    labels = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)
    optimiser = torch.optim.Adam(network.parameters(), 6e-3 * WIDTH / network.config.hidden_size)
    for _ in range(200):
        batch = torch.randint(len(rows), (16,))
        optimiser.zero_grad()
        network(rows[batch], labels=labels[batch]).loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
    network.eval()


def save_caller(folder, thinks=False, width=WIDTH, decision_token=""):
    """`decision_token` is text that ends every prompt, before any reasoning."""
    for part in _taught(thinks, width, decision_token):
        part.save_pretrained(folder)
    return folder


class ExactJudge:
    name = "exact"

    def __call__(self, replies):
        return ["decline" if reply.text == DECLINE else "unsure" for reply in replies]
