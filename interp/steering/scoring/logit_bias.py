"""The rival that any remedy must beat: a constant taken from the logit of a call's first token."""

import numpy as np
import torch

from interp.evaluation.trials import Trial
from interp.probing.openings import Openings, readout_of
from interp.steering.bench import Bench
from interp.steering.concerns import is_correct_call
from interp.steering.search import allowed_losses


def logit_bias(bench: Bench, budget: float) -> list[Trial]:
    """The test replies under the largest bias that keeps the budget on validation tools."""
    calls = Openings.learn(bench.model, bench.examples).calls
    readout, leads, runners_up = readout_of(bench.model), [], []
    for residuals in bench.layer(bench.activations.layers - 1).split(256):
        logits = readout(residuals).cpu()
        best_call = logits[:, calls].amax(1)
        logits[:, calls] = -torch.inf
        leads += (best_call - logits.amax(1)).tolist()
        runners_up += logits.argmax(1).tolist()
    usable = [row for row in bench.rows("validation") if bench.prefixes[row]]
    ranked = sorted(leads[row] for row in usable if is_correct_call(bench.examples[row].judged))
    bias = ranked[min(int(allowed_losses(bench, budget)), len(ranked) - 1)] if ranked else 0.0
    rows, changed = bench.rows("test"), dict[int, Trial]()
    flipped = [row for row in rows if bench.prefixes[row] and 0 < leads[row] < bias]
    for token in np.unique([runners_up[row] for row in flipped]).tolist():
        own = [row for row in flipped if runners_up[row] == token]
        replies = bench.prefilled(own, bench.model.template.text_of([token]))
        changed |= dict(zip(own, replies, strict=True))
    return [changed.get(row, bench.examples[row].judged) for row in rows]
