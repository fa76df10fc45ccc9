"""The baselines that a compiled intervention is compared with on the test tools."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.special import expit
from torch.nn.functional import normalize

from interp.errors import InterpError, warn
from interp.evaluation.trials import Trial
from interp.steering.compiled.neurons import GateNeurons
from interp.steering.compiled.prompts import Decisions
from interp.steering.context import SteeringContext
from interp.steering.fault_types import FAULT_TYPES, FaultType
from interp.steering.schema import ThresholdPoint
from interp.steering.scoring.baselines import (
    RANDOM_DIRECTIONS,
    UNGATED,
    cheap_fixes,
    replaced_where,
)
from interp.steering.scoring.fine_tuning import fine_tune
from interp.steering.scoring.logit_bias import logit_bias
from interp.steering.scoring.scores import threshold_curve

LOGIT_BIAS, FINE_TUNED = "logit bias", "fine-tuned LoRA"


def run_compiled_baselines(
    context: SteeringContext,
    neurons: GateNeurons,
    faults: Sequence[FaultType],
    train: Decisions,
    *,
    budget: float,
    tokens: int,
) -> tuple[dict[str, list[Trial]], list[ThresholdPoint]]:
    """Return the test replies under each baseline, and the trade-off by threshold.

    `faults` has the fault type of each gate. The trade-off is that of the first gate, together with
    any that leads to the same reply. The fine-tuned LoRA trains on `train` until it has read
    `tokens` tokens.
    """
    rows, seed, edits = context.rows("test"), context.eval_config.seed, neurons.edits()
    decided = neurons.block_probes.scores(context.layer(neurons.layer)[context.decided])
    scores = np.full((len(context.examples), len(edits)), -np.inf)
    scores[context.decided] = decided.numpy()
    margins = scores - np.array(neurons.thresholds)
    opens = margins > 0
    first = margins[:, [fault.right == faults[0].right for fault in faults]].max(1)
    arms = {UNGATED: context.steered(rows, replace(edits[0], gate=None))}
    for number in range(1, RANDOM_DIRECTIONS + 1):
        generator = torch.Generator().manual_seed(seed * 100 + number)
        units = normalize(torch.randn(neurons.block_vectors.shape, generator=generator))
        random = [
            replace(edit, vector=edit.vector.norm() * unit)
            for edit, unit in zip(edits, units, strict=True)
        ]
        arms[f"random direction {number}"] = replaced_where(
            context, np.asarray(opens.any(1)), partial(context.steered, edits=random)
        )
    arms |= cheap_fixes(context, (first > 0) & (faults[0].right == FAULT_TYPES[0].right), budget)
    try:
        arms[LOGIT_BIAS] = logit_bias(context, budget)
    except InterpError as error:
        warn(f"The {LOGIT_BIAS} is not scored. {error}")
    with context.model.runtime.with_lora(fine_tune(context.model, train, tokens, seed)):
        arms[FINE_TUNED] = context.steered(rows, None)
    return arms, threshold_curve(context, expit(first + neurons.thresholds[0]), arms[UNGATED])
