"""The baseline that most people would try: a LoRA fine-tuned on the gates' train prompts."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from random import Random

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from interp import processes
from interp.engine import Model
from interp.engine.hooks import LowRank, NativeBackend
from interp.engine.inference import Trie, additive_mask
from interp.progress import track
from interp.steering.compiled.prompts import Decisions
from interp.steering.compiled.right_replies import right_reply
from interp.steering.fault_types import FAULT_TYPES
from interp.training.chat_format import ChatFormat, SFTExample

_RANK = 8
_RATE = 1e-3
_ITEMS_IN_A_STEP = 8

_Pair = tuple[list[int], list[int]]


def fine_tune(model: Model, train: Decisions, tokens: int, seed: int) -> list[LowRank]:
    """Train on right replies until `tokens` have been read. Shared prefixes are read once."""
    runtime, parts = model.runtime, _new_lora(model, seed)
    steps, done = _steps(model, train, seed), 0
    optimiser = torch.optim.Adam([factor for p in parts for factor in (p.down, p.up)], _RATE)
    with ExitStack() as stack:
        backend = stack.enter_context(runtime.native_hooks(gradients=True))
        advance = stack.enter_context(track("fine-tuning the baseline LoRA", tokens))
        for part in parts:
            stack.enter_context(part.attach(runtime.module(part.module)))
        while steps and done < tokens:
            steps.append(pairs := steps.pop(0))
            optimiser.param_groups[0]["lr"] = _RATE * (1 - done / tokens)
            optimiser.zero_grad()
            shares = max(len(p) + len(r) for p, r in pairs) <= runtime.capabilities.shares_up_to
            for batch in [pairs] if shares else [[pair] for pair in pairs]:
                loss, read = _loss(model, backend, batch)
                (loss / len(pairs)).backward()
                done += read
                advance(read)
            optimiser.step()
    trained = [LowRank(p.module, p.down.detach().cpu(), p.up.detach().cpu()) for p in parts]
    return processes.from_main(trained)


def _new_lora(model: Model, seed: int) -> list[LowRank]:
    generator, parts = torch.Generator().manual_seed(seed), []
    for block in model.runtime.blocks:
        for name, module in model.runtime.module(block.path).named_modules():
            if isinstance(module, nn.Linear) and "lora_" not in name:
                down = torch.randn(_RANK, module.in_features, generator=generator)
                factors = (down / module.in_features**0.5, torch.zeros(module.out_features, _RANK))
                on_device = (f.to(module.weight.device).requires_grad_() for f in factors)
                parts.append(LowRank(f"{block.path}.{name}", *on_device))
    return parts


def _steps(model: Model, train: Decisions, seed: int) -> list[list[_Pair]]:
    """Shuffled batches of prompts with right replies. A batch offers one set of tools."""
    chat_format, random, by_tools = ChatFormat(model.template), Random(seed), defaultdict(list)
    for item, prefix in zip(train.items, train.prefixes, strict=True):
        if item.should == "call" and item.expected:
            _, reply = chat_format.encode(SFTExample(item, "", calls=item.expected), think=False)
        elif any(fault.covers(item) for fault in FAULT_TYPES):
            reply = right_reply(model, item)
        else:
            continue
        by_tools[tuple(tool.name for tool in item.tools or ())].append((prefix, reply))
    steps = [
        shuffled[at : at + _ITEMS_IN_A_STEP]
        for shuffled in (random.sample(pairs, len(pairs)) for pairs in by_tools.values())
        for at in range(0, len(shuffled), _ITEMS_IN_A_STEP)
    ]
    return random.sample(steps, len(steps))


def _loss(model: Model, backend: NativeBackend, pairs: Sequence[_Pair]) -> tuple[Tensor, int]:
    """Return the sum of each reply's mean loss, and the number of tokens that were read."""
    trie, device = Trie.of([prompt + reply[:-1] for prompt, reply in pairs]), model.device
    scored = [path[-len(reply) :] for path, (_, reply) in zip(trie.paths, pairs, strict=True)]
    inputs = {"input_ids": trie.tokens[None]}
    if len(pairs) > 1:
        nodes = torch.arange(len(trie))
        mask = additive_mask(trie.sees(nodes, nodes)[None, None], model.runtime.dtype)
        inputs |= {"position_ids": trie.positions[None], "attention_mask": mask}
    on_device = {name: value.to(device) for name, value in inputs.items()}
    # As a list, the positions index the head's input on whichever device it is.
    options = {"use_cache": False, "logits_to_keep": torch.cat(scored).tolist()}
    logits = backend.forward({**on_device, **options}, {}).logits[0].float()
    losses = [
        cross_entropy(reply_logits, torch.tensor(reply, device=reply_logits.device))
        for reply_logits, (_, reply) in zip(
            logits.split(list(map(len, scored))), pairs, strict=True
        )
    ]
    return torch.stack(losses).sum(), len(trie)
