"""Approximating a hooked intervention with a LoRA.

A LoRA is linear and acts on every token, so it cannot hold a gate. In the gate's place, a linear
function of one MLP's activations scales the added vector. It is fitted to be 1 at the decision
tokens that should be steered and 0 at every other token.
"""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

import torch
from torch import Tensor

from interp.engine.hooks import LowRank
from interp.engine.runtime import ModelRuntime
from interp.progress import track
from interp.steering.context import SteeringContext
from interp.steering.search.search import Choice

_OUTPUT_PROJECTIONS = ("down_proj", "c_proj", "dense_4h_to_h", "fc2", "w2")
_MOST_PROMPTS = 112
_ANSWER_TOKENS = 48
_DECISION_WEIGHT = 30.0
_RIDGE = 0.02


def fit_low_rank(context: SteeringContext, choices: Sequence[Choice]) -> list[LowRank]:
    """Fit one rank for each choice. It returns none if an MLP has no single output projection."""
    layers = [choice.candidate.edits[0].layer for choice in choices]
    paths = [_output_projection(context.model.runtime, at) for at in layers]
    if None in paths:
        return []
    modules = [path for path in paths if path]
    readers = _regress(context, choices, modules)
    parts: dict[str, list[tuple[Tensor, Tensor]]] = {}
    for choice, module, reader in zip(choices, modules, readers, strict=True):
        rows = [
            row
            for row in context.rows("train")
            if choice.fault_type.covers(context.examples[row].item) and context.prefixes[row]
        ]
        changes = (edit.change(context.layer(edit.layer)[rows]) for edit in choice.candidate.edits)
        vector = torch.stack([torch.atleast_2d(change).mean(0) for change in changes]).sum(0)
        multiplier = context.model.runtime.blocks[choice.candidate.edits[0].layer].multiplier
        parts.setdefault(module, []).append((reader, vector / multiplier))
    return [
        LowRank(
            module, torch.stack([r for r, _ in ranks]), torch.stack([v for _, v in ranks], dim=1)
        )
        for module, ranks in parts.items()
    ]


def _output_projection(runtime: ModelRuntime, layer: int) -> str | None:
    block = runtime.blocks[layer].path
    paths = [
        f"{block}.{name}"
        for name, _ in runtime.module(block).named_modules()
        if name.count(".") == 1
        and name.partition(".")[0] in ("mlp", "feed_forward")
        and name.partition(".")[2] in _OUTPUT_PROJECTIONS
    ]
    return paths[0] if len(paths) == 1 else None


def _regress(
    context: SteeringContext, choices: Sequence[Choice], modules: Sequence[str]
) -> list[Tensor]:
    """For each choice, fit the linear function that stands in for its gate."""
    runtime = context.model.runtime
    seen: dict[str, Tensor] = {}
    rows = context.draw(
        [row for row in context.rows("train") if context.prefixes[row]], _MOST_PROMPTS
    )
    deepest = max(choice.candidate.edits[0].layer for choice in choices)
    grams: dict[str, Tensor] = {}
    wanted: list[list[Tensor]] = [[] for _ in choices]
    with ExitStack() as stack:
        backend = stack.enter_context(runtime.native_hooks())
        advance = stack.enter_context(track("fitting the LoRA", len(rows)))
        for name in set(modules):
            module = runtime.module(name)
            save = partial(lambda key, _, inputs: seen.__setitem__(key, inputs[0][0].float()), name)
            stack.enter_context(module.register_forward_pre_hook(save))
        for row in rows:
            example, decision = context.examples[row], len(context.prefixes[row]) - 1
            owner = next((c for c in choices if c.fault_type.covers(example.item)), None)
            answer = [*example.prompt, *example.reply][decision + 1 :]
            if owner:
                # The LoRA must also stay at 0 on the words that follow a steered decision.
                (answer,) = context.model.template.tokenize_prose(owner.fault_type.openings[:1])
            tokens = context.prefixes[row] + answer[:_ANSWER_TOKENS]
            ids = torch.tensor([tokens], device=runtime.device)
            with suppress(_FarEnoughError):
                backend.forward(
                    {"input_ids": ids, "use_cache": False}, {(deepest, "resid_post"): _stop}
                )
            for name, inputs in seen.items():
                at_decision = inputs[decision]
                gram = inputs.T @ inputs + _DECISION_WEIGHT * torch.outer(at_decision, at_decision)
                grams[name] = grams[name].add_(gram) if name in grams else gram
            if owner:
                index = choices.index(owner)
                wanted[index].append((1 + _DECISION_WEIGHT) * seen[modules[index]][decision].cpu())
            advance(1)
    return [_ridge(grams[name], targets) for name, targets in zip(modules, wanted, strict=True)]


class _FarEnoughError(Exception):
    """Ends a forward pass above the last layer that is read."""


def _stop(_: Tensor) -> Tensor:
    raise _FarEnoughError


def _ridge(gram: Tensor, wanted: Sequence[Tensor]) -> Tensor:
    """Ridge regression that penalises each unit by its own size, since a few are very large."""
    gram = gram.cpu().double()
    gram.diagonal().mul_(1 + _RIDGE).add_(1e-6)
    return torch.linalg.solve(gram, sum(wanted, torch.zeros(len(gram))).double()).float()
