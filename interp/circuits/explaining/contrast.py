"""Finding what the model's components write because of the request.

The largest direct contributions are often the same for every prompt, and so explain nothing about
one. Each is therefore compared with what the component writes for a neutral request.
"""

from dataclasses import replace

import torch

from interp.circuits.direct.parts import Part, PartOutputs
from interp.circuits.direct.readout import Readout
from interp.circuits.explaining.schema import NEUTRAL_QUERY, DecidingHead
from interp.circuits.heads import layers_with
from interp.circuits.prompt_targets import PromptTargets
from interp.engine import Model
from interp.tasks import Item

_DECIDING_HEADS = 5


def neutral_twin(item: Item) -> Item:
    """The same system prompt and tools, with a greeting in place of the conversation."""
    system = [message for message in item.messages[:1] if message["role"] == "system"]
    return replace(item, messages=(*system, {"role": "user", "content": NEUTRAL_QUERY}))


@torch.no_grad()
def changes_from(
    model: Model, neutral: list[int], tokens: list[int], targets: PromptTargets
) -> tuple[float, dict[Part, float]]:
    """The target for the neutral prompt, and how much more each part writes to it for `tokens`.

    Both are read through the readout of `tokens`, so a part whose output is the same gets 0.
    """
    asked, greeted = (PartOutputs.record(model, [prompt]) for prompt in (tokens, neutral))
    readout = Readout.of(targets, range(1), asked.final)
    before = dict(greeted.read(readout))
    changes = {
        part: float((readings - before[part])[0, 0])
        for part, readings in asked.read(readout)
        if part.layer is not None
    }
    return float(targets.each[0](greeted.final)), changes


def deciding_heads(
    model: Model, tokens: list[int], changes: dict[Part, float], *, calls: bool
) -> list[DecidingHead]:
    """The heads whose output moves furthest in the direction of the model's choice."""
    layers, sign = layers_with(model, "attn_pattern"), 1 if calls else -1
    heads = sorted(
        (
            (sign * change, part.layer, part.head)
            for part, change in changes.items()
            if part.head is not None and part.layer in layers and sign * change > 0
        ),
        reverse=True,
    )
    if not heads:
        return []
    (patterns,) = model.capture([tokens], ["attn_pattern"], layers=layers)["attn_pattern"]
    return [
        {
            "layer": layer,
            "head": head,
            "change": sign * size,
            "attention": patterns[layers.index(layer), head].double().round(decimals=5).tolist(),
        }
        for size, layer, head in heads[:_DECIDING_HEADS]
    ]
