"""A baseline that subtracts a constant from the logit of a call's first token.

It only makes the model less willing to call. A remedy that does not beat it has not made the model
any better at telling when to call.
"""

import numpy as np
import torch

from interp.evaluation.trials import Trial
from interp.probing.first_token import FirstTokenSets, unembed_of
from interp.steering.context import SteeringContext
from interp.steering.fault_types import is_correct_call
from interp.steering.search.search import allowed_losses


def logit_bias(context: SteeringContext, budget: float) -> list[Trial]:
    """The test replies under the largest bias that keeps the budget on validation tools."""
    calls = FirstTokenSets.learn(context.model, context.examples).calls
    unembed, leads, runners_up = unembed_of(context.model), [], []
    for residuals in context.layer(context.activations.layers - 1).split(256):
        logits = unembed(residuals).cpu()
        best_call = logits[:, calls].amax(1)
        logits[:, calls] = -torch.inf
        leads += (best_call - logits.amax(1)).tolist()
        runners_up += logits.argmax(1).tolist()
    usable = [row for row in context.rows("validation") if context.prefixes[row]]
    ranked = sorted(leads[row] for row in usable if is_correct_call(context.examples[row].judged))
    bias = ranked[min(int(allowed_losses(context, budget)), len(ranked) - 1)] if ranked else 0.0
    rows, changed = context.rows("test"), dict[int, Trial]()
    flipped = [row for row in rows if context.prefixes[row] and 0 < leads[row] < bias]
    for token in np.unique([runners_up[row] for row in flipped]).tolist():
        same_token = [row for row in flipped if runners_up[row] == token]
        replies = context.prefilled(same_token, context.model.template.text_of([token]))
        changed |= dict(zip(same_token, replies, strict=True))
    return [changed.get(row, context.examples[row].judged) for row in rows]
