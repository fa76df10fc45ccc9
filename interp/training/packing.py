"""Prefix sharing in the trainer's forward pass.

The rollouts of a task begin with the same prompt, and many supervised examples begin with the same
tools. TRL asks the model for the log-probabilities of a padded batch. This module computes them
from a trie of the rows, so that each shared prefix runs once, and applies the output head only to
the tokens that have labels. The losses and their gradients are unchanged.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from interp.engine.hardware.devices import total_memory
from interp.engine.hooks import find_blocks
from interp.engine.inference import Trie, additive_mask, shared_length

_IGNORED = -100
_VALUES_KEPT = 62
"""About how many values a backward pass needs for each value of the residual stream."""
_MOST_MEMORY_KEPT = 1 / 4


@contextmanager
def sharing_prefixes(network: Any, longest: int) -> Iterator[None]:
    """Make the network share prefixes in batches whose rows have at most `longest` tokens.

    Enter it after the trainer is built, which is when TRL adds its fused output head.
    """
    padded = network.forward

    @wraps(padded)
    def forward(**inputs: Any) -> Any:
        is_loss = inputs.get("fused_lm_head") and not inputs.get("output_router_logits")
        if is_loss and inputs["input_ids"].shape[1] <= longest:
            with _fastest_attention(network):
                return _packed(network, padded, inputs)
        return padded(**inputs)

    network.forward = forward
    try:
        yield
    finally:
        network.forward = padded


@contextmanager
def _fastest_attention(network: Any) -> Iterator[None]:
    """On a CPU in bf16, plain matrix products beat the fused attention kernel."""
    usual = network.config._attn_implementation
    if torch.is_autocast_enabled("cpu"):
        network.config._attn_implementation = "eager"
    try:
        yield
    finally:
        network.config._attn_implementation = usual


def _packed(network: Any, forward: Callable[..., Any], inputs: dict[str, Any]) -> Any:
    real = inputs["attention_mask"].bool().cpu()
    labels = inputs["labels"].cpu()[:, 1:]
    scored = labels != _IGNORED
    rows = [ids[keep].tolist() for ids, keep in zip(inputs["input_ids"].cpu(), real, strict=True)]
    positions = (real.cumsum(1) - 1)[:, :-1]
    device, outputs, order, copies = network.device, [], [], []
    # Attention over a pack is dense, which on a CPU soon outweighs what sharing saves.
    packs = list(_packs(rows, 384 if device.type == "cpu" else 4096))
    tries = [Trie.of([rows[row] for row in pack]) for pack in packs]
    saving_memory = _recomputing if _too_large(network, sum(map(len, tries))) else nullcontext
    for pack, trie in zip(packs, tries, strict=True):
        nodes = torch.arange(len(trie))
        paths = zip(trie.paths, pack, strict=True)
        predictors = torch.cat([path[positions[row][scored[row]]] for path, row in paths])
        # Rollouts that begin alike predict the same tokens from the same nodes.
        pairs = torch.stack([predictors, labels[pack][scored[pack]]])
        (predictors, targets), repeats = pairs.unique(dim=1, return_inverse=True)
        mask = additive_mask(trie.sees(nodes, nodes, device), network.dtype)
        select = partial(_select, predictors)
        with saving_memory(network), network.base_model.register_forward_hook(select):
            outputs.append(
                forward(
                    input_ids=trie.tokens[None].to(device),
                    position_ids=trie.positions[None].to(device),
                    attention_mask=mask[None, None],
                    shift_labels=targets[None].to(device),
                    fused_lm_head=True,
                )
            )
        order += pack
        copies.append(repeats)
    places = torch.arange(labels.numel()).view_as(labels)[order][scored[order]]

    def spread(name: str) -> Tensor:
        values = torch.cat([out[name][0][at] for out, at in zip(outputs, copies, strict=True)])
        return values.new_zeros(labels.numel()).index_put((places,), values).view_as(labels)

    fields = {name: spread(name) for name in outputs[0].keys() - {"loss"}}
    return type(outputs[0])(loss=-fields["log_probs"].sum() / len(places), **fields)


def _too_large(network: Any, tokens: int) -> bool:
    """Whether a CPU lacks the memory to keep the activations. On a GPU the trainer keeps few."""
    config = network.config.get_text_config()
    kept = tokens * config.num_hidden_layers * config.hidden_size * _VALUES_KEPT
    kept *= network.dtype.itemsize
    on_cpu = network.device.type == "cpu" and torch.is_grad_enabled()
    return bool(on_cpu and kept > _MOST_MEMORY_KEPT * total_memory(network.device))


@contextmanager
def _recomputing(network: Any) -> Iterator[None]:
    """Keep only the input of each block, and compute the block again for its gradients."""

    def run(forward: Callable[..., Any], *inputs: Any, **keywords: Any) -> Any:
        with _fastest_attention(network):
            return forward(*inputs, **keywords)

    blocks = [network.get_submodule(block.path) for block in find_blocks(network)]
    patched = [block for block in blocks if "forward" not in vars(block)]
    for block in patched:
        vars(block)["forward"] = partial(checkpoint, run, block.forward, use_reentrant=False)
    try:
        yield
    finally:
        for block in patched:
            del vars(block)["forward"]


def _packs(rows: Sequence[list[int]], size: int) -> Iterator[list[int]]:
    """Group the numbers of similar rows, so that each group's trie has about `size` tokens."""
    pack: list[int] = []
    tokens = 0
    for row in sorted(range(len(rows)), key=rows.__getitem__):
        new = len(rows[row]) - (shared_length(rows[pack[-1]], rows[row]) if pack else 0)
        # A row that is mostly shared is worth a larger pack.
        limit = size if 2 * new > len(rows[row]) else 2 * max(size, len(rows[row]))
        if pack and tokens + new > limit:
            yield pack
            pack, tokens, new = [], 0, len(rows[row])
        pack.append(row)
        tokens += new
    yield pack


def _select(nodes: Tensor, _module: Any, _inputs: Any, output: Any) -> Any:
    output.last_hidden_state = output.last_hidden_state[:, nodes]
    return output
