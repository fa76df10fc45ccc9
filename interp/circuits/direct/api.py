"""`attribute`: split a model's output into what each component writes to it."""

from typing import Any, Unpack

import torch
from jaxtyping import Float
from torch import Tensor

from interp.circuits.direct.parts import Part, PartOutputs
from interp.circuits.direct.readout import Readout
from interp.circuits.direct.result import DirectAttribution
from interp.circuits.direct.schema import Component
from interp.circuits.intervals import group_mean, interval_at
from interp.circuits.prompt_targets import PromptTargets, TokenChoice, prompts_and_targets
from interp.circuits.prompts import PromptSet, ReadAt
from interp.engine import Model
from interp.engine.loading import Source, open_model
from interp.engine.options import LoadOptions

_BYTES_AT_ONCE = 2**28


def attribute(
    model: Source,
    prompts: Any,
    *,
    token: TokenChoice = None,
    against: TokenChoice = None,
    position: ReadAt | None = None,
    seed: int = 0,
    **loading: Unpack[LoadOptions],
) -> DirectAttribution:
    """Split a logit into what the embedding, each head, each MLP and the biases write to it.

    This is direct logit attribution. The final residual stream is a sum of the outputs of these
    components. With the final norm's divisor held at its real value, the logit is linear in that
    sum, so it splits exactly. A component that acts only through later layers gets no credit here.

    Args:
        model: A loaded model, a Hub id or a folder.
        prompts: A list of prompts as in `Model.encode`, or a single item or text.
        token: The id or text of the token whose logit is split, or a list with one for each
            prompt. The default is the log-odds of a call against a decline. If every prompt is
            plain text, it is the logit of the token that the model predicts.
        against: A token whose logit is subtracted, or a list with one for each prompt.
        position: "last" or "decision", as in `logit_lens`.
        seed: Chooses the random tokens that are the control.
        **loading: Options of `load_model`, for a model given by name.

    Returns:
        The mean contribution of each component. They sum to the mean of the true logit.

    Raises:
        InterpError: If a prompt or a token is not valid, or the outputs of the model's attention,
            MLPs or unembedding did not verify.

    Example:
        ```python
        result = interp.attribute(model, ["The capital of France is"], token=" Paris")
        result.to_frame().nlargest(5, "logit")
        ```
    """
    loaded = open_model(model, loading)
    prompt_set, targets = prompts_and_targets(loaded, prompts, token, against, position, seed)
    return split_target(loaded, prompt_set, targets)


@torch.no_grad()
def split_target(model: Model, prompts: PromptSet, targets: PromptTargets) -> DirectAttribution:
    outputs = PartOutputs.record(model, prompts.tokens)
    row_bytes = 4 * model.d_model * (model.n_heads + len(targets.random_ids))
    step = max(_BYTES_AT_ONCE // row_bytes, 1)
    chunks: dict[Part, list[Tensor]] = {}
    totals = []
    for start in range(0, len(prompts), step):
        rows = range(start, min(start + step, len(prompts)))
        chunk = outputs.select(rows)
        readout = Readout.of(targets, rows, chunk.final)
        totals.append(readout.value)
        for part, readings in chunk.read(readout):
            chunks.setdefault(part, []).append(readings)
    groups = prompts.groups
    return DirectAttribution(
        model=model.describe(),
        prompts=prompts.describe(),
        target=targets.describe(),
        seed=targets.seed,
        total=interval_at(group_mean(torch.cat(totals), groups)),
        components=[_component(part, torch.cat(rows), groups) for part, rows in chunks.items()],
    )


def _component(
    part: Part, readings: Float[Tensor, "prompt reading"], groups: list[str]
) -> Component:
    return {
        "name": part.name,
        "kind": part.kind,
        "layer": part.layer,
        "head": part.head,
        "logit": interval_at(group_mean(readings[:, 0], groups)),
        "random": float(readings[:, 1:].mean(0).abs().max()),
    }
