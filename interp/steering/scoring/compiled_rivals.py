"""What the compiled gate is set against on the test tools."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch.nn.functional import normalize

from interp.errors import InterpError, warn
from interp.evaluation.trials import Trial
from interp.steering.bench import Bench
from interp.steering.compiled.neurons import GateNeurons
from interp.steering.compiled.prompts import Decisions
from interp.steering.concerns import CONCERNS, Concern
from interp.steering.rivals import RANDOM_DIRECTIONS, UNGATED, cheap_fixes, replaced_where
from interp.steering.scores import threshold_curve
from interp.steering.scoring.fine_tuning import fine_tune
from interp.steering.scoring.logit_bias import logit_bias

LOGIT_BIAS, FINE_TUNED = "logit bias", "fine-tuned LoRA"


def run_compiled_rivals(
    bench: Bench,
    neurons: GateNeurons,
    first: Concern,
    train: Decisions,
    *,
    budget: float,
    tokens: int,
) -> tuple[dict[str, list[Trial]], list[dict[str, Any]]]:
    """Each rival's replies, and the trade-off by threshold. The LoRA trains on `tokens`."""
    rows, seed, edits = bench.rows("test"), bench.settings.seed, neurons.edits()
    decided = neurons.block_probes.scores(bench.layer(neurons.layer)[bench.decided])
    scores = np.full((len(bench.examples), len(edits)), -np.inf)
    scores[bench.decided] = decided.numpy()
    opens = scores > np.array(neurons.thresholds)
    arms = {UNGATED: bench.steered(rows, replace(edits[0], gate=None))}
    for number in range(1, RANDOM_DIRECTIONS + 1):
        generator = torch.Generator().manual_seed(seed * 100 + number)
        units = normalize(torch.randn(neurons.block_vectors.shape, generator=generator))
        random = [
            replace(edit, vector=edit.vector.norm() * unit)
            for edit, unit in zip(edits, units, strict=True)
        ]
        arms[f"random direction {number}"] = replaced_where(
            bench, np.asarray(opens.any(1)), partial(bench.steered, edits=random)
        )
    arms |= cheap_fixes(bench, opens[:, 0] & (first is CONCERNS[0]), budget)
    try:
        arms[LOGIT_BIAS] = logit_bias(bench, budget)
    except InterpError as error:
        warn(f"The {LOGIT_BIAS} is not scored. {error}")
    with bench.model.machine.adapted(fine_tune(bench.model, train, tokens, seed)):
        arms[FINE_TUNED] = bench.steered(rows, None)
    return arms, threshold_curve(bench, expit(scores[:, 0]), arms[UNGATED])
