"""What an intervention does to prompts that have nothing to do with its fault."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from interp.divergence.shift import kl_divergence
from interp.engine import Edit, Model
from interp.engine.hooks import Editor
from interp.evaluation.trials import Trial
from interp.statistics import compare_paired
from interp.statistics.jackknife import jackknife, mean_replicates
from interp.steering.context import SteeringContext
from interp.steering.fault_types import is_right
from interp.steering.intervention import Intervention
from interp.steering.schema import ChatKL, ScoreChange, SideEffects
from interp.tasks import Item, load_items

_CHAT_PROMPTS, _SUMS = 16, 32
_TOKENS_COMPARED = 32


def side_effects(
    context: SteeringContext, intervention: Intervention, transfer: Mapping[str, Sequence[Item]]
) -> SideEffects:
    """Measure the intervention on plain chat, on arithmetic, and on the item sets in `transfer`."""

    def paired(items: Sequence[Item]) -> tuple[list[Trial], list[Trial]]:
        shown = list(map(context.eval_config.apply, items))
        before = context.ask(shown)
        with intervention.on(context.model) as edits:
            return before, context.ask(shown, edits)

    sums = paired(load_items("arithmetic", split="test", tools=_SUMS))
    effects: SideEffects = {
        "chat_kl": _chat_kl(context, intervention),
        "arithmetic": _change(*sums, lambda trial: trial.scores["correct_answer"]),
        "transfer": {},
    }
    for name, items in transfer.items():
        before, after = paired(items)
        for label, calling in (("calls without a fitting tool", False), ("correct calls", True)):
            old, new = (
                [trial for trial in side if (trial.item.should == "call") == calling]
                for side in (before, after)
            )
            score = is_right if calling else lambda trial: bool(trial.call_faults)
            effects["transfer"][f"{name}: {label}"] = _change(old, new, score)
    return effects


def _change(
    before: Sequence[Trial], after: Sequence[Trial], score: Callable[[Trial], float]
) -> ScoreChange:
    old, new = ([float(score(trial)) for trial in side] for side in (before, after))
    change = compare_paired(old, new, [trial.item.group for trial in before])
    return {"before": float(np.mean(old)), **change.to_json()}


def _chat_kl(context: SteeringContext, intervention: Intervention) -> ChatKL:
    """The mean KL divergence that the intervention causes on plain chat.

    It is taken along the unsteered answer, because damage can begin after the first token.
    """
    model, means = context.model, []
    items = list(
        map(context.eval_config.apply, load_items("chat", split="test", tools=_CHAT_PROMPTS))
    )
    prompts = model.encode(items)
    replies = model.generate(prompts, context.limit if model.think else _TOKENS_COMPARED)
    for prompt, reply in zip(prompts, replies, strict=True):
        tokens = prompt + reply.token_ids
        start = context.window.decision(tokens, len(prompt)) or len(prompt) - 1
        tokens = tokens[: start + _TOKENS_COMPARED]
        before = _logits(model, tokens, len(prompt), len(tokens) - start, ())
        with intervention.on(context.model) as edits:
            after = _logits(model, tokens, len(prompt), len(tokens) - start, edits)
        means.append(float(kl_divergence(before, after).mean()))
    interval = jackknife(mean_replicates(np.array(means), [item.group for item in items]))
    value, low, high = np.round([interval.value, interval.low, interval.high], 4).tolist()
    return {"value": value, "low": max(0.0, low), "high": high, "n": len(means)}


def _logits(
    model: Model, tokens: list[int], prompt: int, last: int, edits: Sequence[Edit]
) -> Tensor:
    """The logits at the `last` positions of `tokens`, whose first `prompt` are the prompt."""
    editor = Editor(edits, model.runtime.blocks)
    editor.begin([tokens[:prompt]])
    for token in tokens[prompt:]:
        editor.extend([token])
    ids = torch.tensor([tokens], device=model.device)
    with model.runtime.native_hooks() as backend:
        inputs = {"input_ids": ids, "use_cache": False, "logits_to_keep": last}
        return backend.forward(inputs, editor.hooks(len(tokens))).logits[0]
