"""Finding a steering direction by gradient descent, with the model's weights frozen."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from interp import processes
from interp.engine import Model
from interp.engine.suffix_batch import prefill_prefixes
from interp.probing.first_token import unembed_of

_PROMPTS = 24
_STEPS = 12
_LENGTH = 0.6
"""The greatest length of the vector, as a share of the residual stream's typical length."""


def optimise_direction(
    model: Model, prefixes: Sequence[list[int]], opening: Sequence[int], layer: int, norm: float
) -> Tensor:
    """Find the vector that makes the model most likely to continue `prefixes` with `opening`.

    The vector is added to the output of `layer` at the tokens that predict `opening`. `norm` is the
    typical length of that output.
    """
    chosen = prefixes[:: max(len(prefixes) // _PROMPTS, 1)][:_PROMPTS]
    prompts, unembed = [[*prefix, *opening[:-1]] for prefix in chosen], unembed_of(model)
    batches = list(prefill_prefixes(model.runtime, prompts, len(opening), label="optimising"))
    vector, targets = torch.zeros(model.d_model), torch.tensor(opening)
    momentum, longest = torch.zeros_like(vector), _LENGTH * norm
    for step in range(_STEPS):
        moving, gradient = vector.clone().requires_grad_(), torch.zeros_like(vector)
        hooks = {(layer, "resid_post"): lambda x, v=moving: x + v.to(x.device)}
        for suffixes in batches:
            with torch.enable_grad():
                logits = unembed.of_tokens(
                    suffixes.run_all(hooks, gradients=True)[:, 0], slice(None)
                )
                wanted = targets.repeat(len(logits)).to(logits.device)
                loss = cross_entropy(logits.flatten(0, 1), wanted, reduction="sum")
                gradient += torch.autograd.grad(loss, moving)[0]
        # Steps have a set length, since the gradient's size says little about a model's scale.
        momentum = 0.5 * momentum + torch.nn.functional.normalize(gradient, dim=0)
        stride = longest * 0.3 * (1 - step / _STEPS)
        vector = vector - stride * torch.nn.functional.normalize(momentum, dim=0)
        vector = vector * min(1.0, longest / max(float(vector.norm()), 1e-12))
    return processes.from_main(vector)
