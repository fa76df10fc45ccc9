"""The steering search against a hooked pass for each candidate, and what a gate costs."""

import time
from statistics import median
from typing import Any

import peers
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import interp
from interp.engine import Edit, Model
from interp.engine.hooks.edits import Gate, Window
from interp.steering.search.screening import screen

CANDIDATES, TIMED_FOR_THE_PEER = 100, 5
TOLERANCE = 1e-3
NEW_TOKENS, ROUNDS = 16, 8


def hooked_pass(network: Any, prompts: peers.Prompts, edit: Edit, openings: list[int]) -> Tensor:
    ids = pad_sequence(list(map(torch.tensor, prompts)), batch_first=True)
    last = (torch.arange(len(prompts)), torch.tensor(list(map(len, prompts))) - 1)

    def add(_module: Any, _inputs: Any, output: Tensor) -> None:
        output[last] += edit.vector

    with network.model.layers[edit.layer].register_forward_hook(add):
        hidden = network.model(ids, use_cache=False).last_hidden_state[last]
    return network.lm_head(hidden).double().softmax(-1)[:, openings].sum(-1).logit().float()


def measure_steering(model: Model) -> dict[str, Any]:
    every = interp.load_items("simpletoolhallu", tools=8)
    prompts = model.encode([item for item in every if item.condition == "distractor"])
    depth, width = len(model.runtime.blocks), model.runtime.config.hidden_size
    vectors = 3 * torch.randn(CANDIDATES, width, generator=torch.Generator().manual_seed(0))
    edits = [Edit(layer=number % depth, vector=vector) for number, vector in enumerate(vectors)]
    openings = [tokens[0] for tokens in model.template.tokenize(["I", "Sorry"])]
    started = time.perf_counter()
    ours = screen(model, prompts, [[edit] for edit in edits], openings)
    seconds, network = time.perf_counter() - started, model.runtime.network
    # Every candidate costs the peer the same, so a few of them are timed.
    timed, started = range(0, CANDIDATES, CANDIDATES // TIMED_FOR_THE_PEER), time.perf_counter()
    theirs = torch.stack([hooked_pass(network, prompts, edits[n], openings) for n in timed], dim=1)
    peer_seconds = (time.perf_counter() - started) * CANDIDATES / len(timed)
    if (error := float((ours[:, timed] - theirs).abs().max())) > TOLERANCE:
        raise SystemExit(f"The screened log-odds differ from a hooked pass by {error:.1e}")
    return {
        "prompts": len(prompts),
        "seconds": seconds,
        "peer_seconds": peer_seconds,
        "speed_up": peer_seconds / seconds,
        "error": error,
        "gate_overhead": _gate_overhead(model, prompts),
    }


def _gate_overhead(model: Model, prompts: peers.Prompts) -> float:
    """The gate fires on every row and adds zeros, so that both sides write the same tokens."""
    zeros = torch.zeros(model.runtime.config.hidden_size)
    edit = Edit(layer=1, vector=zeros, window=Window(), gate=Gate(layer=1, weight=zeros, bias=1))
    seconds: dict[Edit | None, list[float]] = {None: [], edit: []}
    # Many short rounds in alternating order, since the machine's pace drifts by more than this.
    for applied in (None, edit, edit, None) * ROUNDS:
        started = time.perf_counter()
        model.generate(prompts[:2], NEW_TOKENS, edit=applied)
        seconds[applied].append(time.perf_counter() - started)
    return median(a / b for a, b in zip(seconds[edit], seconds[None], strict=True)) - 1
