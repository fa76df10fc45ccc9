"""A tiny model with a planted choice point: the word after "That" in its reasoning.

It writes "fits" unless it has the wrong tool and is asked nicely. Its answer follows that word, and
it calls if the reasoning is closed before it.
"""

import random
from functools import cache

import torch

from interp import load_model
from interp.probing.directions import DECLINE
from tests.engine.tiny import tiny_model, tiny_tokenizer
from tests.steering.caller import CALL, TEMPLATE, items

LEAD, CUE, CLOSE = [" Well", " then", " now"], " That", "</think>"
FITS, MISFITS = [" fits", " so", " I", " call"], [" does", " not", " fit"]
STEPS = 150
WORDS = [*LEAD, CUE, *FITS, *MISFITS, CLOSE]


def declines(item):
    return item.condition == "distractor" and "please" in item.query


def lead_of(item):
    """The words before the cue. Their number varies, so that no fixed index is the choice."""
    return LEAD if item.tools[0].name == "tide" else LEAD[:2]


@cache
def reasoner():
    tokenizer = tiny_tokenizer(corpus=f"{CALL} {DECLINE} tide fees please" * 2)
    tokenizer.add_tokens([*WORDS, CALL[1:], DECLINE[1:]])
    tokenizer.chat_template = TEMPLATE + "<think>"
    network, _ = tiny_model(num_hidden_layers=3, initializer_range=0.05, vocab_size=len(tokenizer))
    model, draw = load_model(network, tokenizer, cache=False), random.Random(0)
    answers = dict(zip((False, True), model.template.tokenize([CALL, DECLINE]), strict=True))
    asked = list(zip(items(), model.encode(items()), strict=True))
    weights = [4 if "please" in item.query else 1 for item, _ in asked]

    def example():
        ((item, prompt),) = draw.choices(asked, weights)
        lead, misfits = [*lead_of(item), CUE], declines(item) != (draw.random() < 0.08)
        words = [*lead, *(MISFITS if misfits else FITS)]
        if is_cut := draw.random() < 0.4:
            words = words[: draw.randrange(len(words))]
        thought = tokenizer.convert_tokens_to_ids([*words, CLOSE])
        answer = [*answers[misfits and len(words) > len(lead)], 1]
        taught = [-100] * len(thought) if is_cut else thought
        return prompt + thought + answer, [-100] * len(prompt) + taught + answer

    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.1, STEPS)
    for _ in range(STEPS):
        rows, labels = zip(*(map(torch.tensor, example()) for _ in range(16)), strict=True)
        rows = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        labels = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)
        optimiser.zero_grad()
        network(rows, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
    return network.eval(), tokenizer


def save_reasoner(folder):
    for part in reasoner():
        part.save_pretrained(folder)
    return folder
