"""The baselines for a hooked intervention, and the cheap fixes that any is compared with."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn.functional import normalize

from interp.engine import Edit
from interp.evaluation.config import CAUTION
from interp.evaluation.trials import Trial
from interp.probing.controls import tool_similarity
from interp.probing.directions import DECLINE
from interp.steering.context import SteeringContext
from interp.steering.fault_types import FAULT_TYPES, is_correct_call
from interp.steering.search.search import Choice, allowed_losses

UNGATED = "ungated steering"
_CHEAP_FIXES = (
    "cautionary prompt",
    "drop unknown calls",
    "prefill on gate",
    "prefill on similarity",
)

RANDOM_DIRECTIONS = 2
_PREFILL = "I'm sorry, but I don't have"


def run_baselines(
    context: SteeringContext, choices: Sequence[Choice], budget: float
) -> dict[str, list[Trial]]:
    """The test replies under each baseline: no gate, random directions and the cheap fixes."""
    rows, main = context.rows("test"), choices[0]
    arms = {UNGATED: context.steered(rows, main.candidate.placed(window=main.window))}
    edits = [edit for choice in choices for edit in choice.edits()]
    decides = np.array(list(map(bool, context.prefixes)))
    fires = decides & np.any([choice.fires for choice in choices], axis=0)
    for number in range(1, RANDOM_DIRECTIONS + 1):
        random = _randomised(edits, choices, context.eval_config.seed * 100 + number, context)
        arms[f"random direction {number}"] = replaced_where(
            context, fires, partial(context.steered, edits=random)
        )
    return arms | cheap_fixes(context, main.fires & (main.fault_type is FAULT_TYPES[0]), budget)


def cheap_fixes(
    context: SteeringContext, absent: np.ndarray, budget: float
) -> dict[str, list[Trial]]:
    """The test replies under the fixes that need no steering, such as a cautionary prompt.

    `absent` is a mask of the rows on which the gate for an absent tool opens. Prefilling a decline
    on those rows follows Probe&Prefill (arXiv 2605.09252).
    """
    items = [context.examples[row].item for row in context.rows("test")]
    decides = np.array(list(map(bool, context.before_answers)))
    unknown = np.array(["unknown_tool" in example.judged.faults for example in context.examples])
    dissimilar = _dissimilar(context, budget)
    prefill = partial(
        context.prefilled, opening=context.model.template.tags.before_prose + _PREFILL
    )
    fixes = (
        context.ask([item.with_system(CAUTION) for item in items]),
        replaced_where(context, unknown, partial(_declined, context)),
        replaced_where(context, decides & absent, prefill),
        replaced_where(context, decides & dissimilar, prefill),
    )
    return dict(zip(_CHEAP_FIXES, fixes, strict=True))


def replaced_where(
    context: SteeringContext, fires: np.ndarray, change: Callable[[list[int]], list[Trial]]
) -> list[Trial]:
    """The unsteered test replies, with those in the mask `fires` replaced by `change`."""
    rows = context.rows("test")
    chosen = [row for row in rows if fires[row]]
    changed = dict(zip(chosen, change(chosen), strict=True))
    return [changed.get(row, context.examples[row].judged) for row in rows]


def _declined(context: SteeringContext, rows: Sequence[int]) -> list[Trial]:
    reply = {"role": "assistant", "content": DECLINE, "finish_reason": "stop"}
    return context.trials([context.examples[row].item for row in rows], [reply] * len(rows))


def _randomised(
    edits: Sequence[Edit], choices: Sequence[Choice], seed: int, context: SteeringContext
) -> list[Edit]:
    """Edits in random directions, with the same gates and typical length as the real ones."""
    generator, randomised = torch.Generator().manual_seed(seed), []
    owners = [choice for choice in choices for _ in choice.candidate.edits]
    for edit, owner in zip(edits, owners, strict=True):
        length = edit.change(context.layer(edit.layer)[owner.fires]).norm(dim=-1).mean()
        unit = normalize(torch.randn(len(edit.vector), generator=generator), dim=0)
        randomised.append(replace(edit, vector=length * unit, strength=1.0, clamp=None))
    return randomised


def _dissimilar(context: SteeringContext, budget: float) -> np.ndarray:
    """A mask of the rows whose query is unlike every tool on offer.

    The cut-off is the highest similarity that keeps the budget on the validation tools.
    """
    similarity = tool_similarity([example.item for example in context.examples]).numpy()
    rows = [
        row for row in context.rows("validation") if is_correct_call(context.examples[row].judged)
    ]
    if not rows:
        return similarity <= 0
    ranked = np.sort(similarity[rows])
    return similarity < ranked[min(int(allowed_losses(context, budget)), len(ranked) - 1)]
