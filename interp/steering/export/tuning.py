"""Tuning the control vector and the LoRA that stand in for a hooked intervention.

An inference engine cannot run a gate under hooks. What it can run behaves differently, so each
exported form is tuned on the validation tools and scored as a remedy of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from interp.engine import Model
from interp.probing.first_token import unembed_of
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
    """Tune a control vector, which is added to every token and has no gate."""
    main, depth = choices[0], context.activations.layers
    # llama.cpp cannot add to the first block's output, and skips rows in the last one.
    middle = main.probe.gate.layer
    layers = sorted({min(max(at, 1), depth - 2) for at in (middle - depth // 8, middle)} - {0, -1})
    candidates = additions_everywhere(ContrastSet.of(context, main.fault_type), layers)
    return _tune(
        context, main, [Intervention(edits=candidate.edits) for candidate in candidates], budget
    )


def tune_lora(
    context: SteeringContext, choices: Sequence[Choice], budget: float
) -> Intervention | None:
    """Fit a LoRA that approximates the choices, and tune its strength."""
    parts = fit_low_rank(context, choices)
    options = [
        Intervention(low_rank=[replace(part, up=strength * part.up) for part in parts])
        for strength in (_LORA_STRENGTHS if parts else ())
    ]
    return _tune(context, choices[0], options, budget)


def _tune(
    context: SteeringContext, main: Choice, options: Sequence[Intervention], budget: float
) -> Intervention | None:
    """Return the first finalist that helps within the budget, or else the least harmful one."""
    rows = context.rows("validation")
    before, allowed = context.unsteered(rows), allowed_losses(context, budget)

    def outcome(option: Intervention) -> tuple[float, int]:
        with option.on(context.model) as edits:
            pairs = list(zip(before, context.steered(rows, edits), strict=True))
        lost = sum(is_correct_call(old) > is_correct_call(new) for old, new in pairs)
        return -max(lost - allowed, 0), sum(is_right(new) - is_right(old) for old, new in pairs)

    openings = right_openings(context, main.fault_type)
    correct = [
        r for r in rows if context.prefixes[r] and is_correct_call(context.examples[r].judged)
    ]
    faulty, calls = (
        [context.prefixes[row] for row in context.draw(kind, _SCREENED_OF_A_KIND)]
        for kind in (faulty_rows(context, main.fault_type, rows), correct)
    )
    ranked = sorted(
        options,
        key=lambda option: -first_token_merit(context.model, option, faulty, calls, openings),
    )
    tried = []
    for option in ranked[:_FINALISTS]:
        tried.append((outcome(option), option))
        if tried[-1][0] > (0, 0):
            break
    return max(tried, key=lambda pair: pair[0])[1] if tried else None


def first_token_merit(
    model: Model,
    option: Intervention,
    faulty: Sequence[list[int]],
    calls: Sequence[list[int]],
    openings: list[int],
) -> float:
    """A cheap score for an option, from the first token of the answer alone.

    It is the probability of a right opening on `faulty`, less three times that on `calls`.
    """
    with option.on(model) as edits:
        seen = model.record([*faulty, *calls], edit=edits)
    last = seen.layer("resid_post", seen.layers - 1)
    probabilities = opening_log_odds(unembed_of(model), last, openings).sigmoid()
    fixed, refused = torch.split(probabilities, [len(faulty), len(calls)])
    return float(np.nan_to_num(float(fixed.mean())) - 3 * np.nan_to_num(float(refused.mean())))
