"""What an engine can run of a patch is another intervention, and is tuned as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from interp.engine import Model
from interp.probing.first_token import readout_of
from interp.steering.context import SteeringContext
from interp.steering.export.lora import fit_low_rank
from interp.steering.fault_types import is_correct_call, is_right
from interp.steering.intervention import Intervention
from interp.steering.search.candidates import ContrastSet, additions_everywhere
from interp.steering.search.screening import opening_log_odds
from interp.steering.search.search import Choice, allowed_losses, faulty_rows, right_openings

_SCREENED_OF_A_KIND = 12
_FINALISTS = 2
_LORA_STRENGTHS = (0.7, 1.2, 2.0)


def tune_additive(
    context: SteeringContext, choices: Sequence[Choice], budget: float
) -> Intervention | None:
    """One vector on every token, with no gate: a llama.cpp control vector, or vllm-lens's."""
    main, depth = choices[0], context.activations.layers
    # llama.cpp cannot add to the first block's output, and skips rows in the last one.
    middle = main.detector.gate.layer
    layers = sorted({min(max(at, 1), depth - 2) for at in (middle - depth // 8, middle)} - {0, -1})
    candidates = additions_everywhere(ContrastSet.of(context, main.concern), layers)
    return _tune(context, main, [Intervention(edits=own.edits) for own in candidates], budget)


def tune_lora(
    context: SteeringContext, choices: Sequence[Choice], budget: float
) -> Intervention | None:
    parts = fit_low_rank(context, choices)
    options = [
        Intervention(low_rank=[replace(part, up=strength * part.up) for part in parts])
        for strength in (_LORA_STRENGTHS if parts else ())
    ]
    return _tune(context, choices[0], options, budget)


def _tune(
    context: SteeringContext, main: Choice, options: Sequence[Intervention], budget: float
) -> Intervention | None:
    """The first finalist that helps within the budget, or else the one that loses fewest calls."""
    rows = context.rows("validation")
    before, allowed = context.unsteered(rows), allowed_losses(context, budget)

    def outcome(option: Intervention) -> tuple[float, int]:
        with option.on(context.model) as edits:
            pairs = list(zip(before, context.steered(rows, edits), strict=True))
        lost = sum(is_correct_call(old) > is_correct_call(new) for old, new in pairs)
        return -max(lost - allowed, 0), sum(is_right(new) - is_right(old) for old, new in pairs)

    openings = right_openings(context, main.concern)
    correct = [
        r for r in rows if context.prefixes[r] and is_correct_call(context.examples[r].judged)
    ]
    faulty, calls = (
        [context.prefixes[row] for row in context.draw(own, _SCREENED_OF_A_KIND)]
        for own in (faulty_rows(context, main.concern, rows), correct)
    )
    ranked = sorted(options, key=lambda own: -promise(context.model, own, faulty, calls, openings))
    tried = []
    for option in ranked[:_FINALISTS]:
        tried.append((outcome(option), option))
        if tried[-1][0] > (0, 0):
            break
    return max(tried, key=lambda own: own[0])[1] if tried else None


def promise(
    model: Model,
    option: Intervention,
    faulty: Sequence[list[int]],
    calls: Sequence[list[int]],
    openings: list[int],
) -> float:
    """By the first token alone: faults fixed, less a multiple of the calls turned away."""
    with option.on(model) as edits:
        seen = model.record([*faulty, *calls], edit=edits)
    last = seen.layer("resid_post", seen.layers - 1)
    probabilities = opening_log_odds(readout_of(model), last, openings).sigmoid()
    fixed, refused = torch.split(probabilities, [len(faulty), len(calls)])
    return float(np.nan_to_num(float(fixed.mean())) - 3 * np.nan_to_num(float(refused.mean())))
