"""A tiny base and trained checkpoint, with a file of their items."""

import json

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.steering.caller import items, save_caller


def save_pair(folder, id_suffix=""):
    tuned = save_caller(folder / "tuned")
    network = AutoModelForCausalLM.from_pretrained(tuned)
    torch.manual_seed(0)
    with torch.no_grad():
        for weight in network.model.layers[1].mlp.parameters():
            weight += 0.1 * torch.randn_like(weight)
    for part in (network, AutoTokenizer.from_pretrained(tuned)):
        part.save_pretrained(folder / "base")
    lines = [{**item.to_json(), "id": item.id + id_suffix} for item in items()]
    (folder / "items.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return str(folder / "base"), str(tuned), str(folder / "items.jsonl")
