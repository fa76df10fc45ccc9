"""`logit_lens`: read every layer through the model's own final norm and unembedding."""

from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from interp.circuits.intervals import group_mean, interval_lists
from interp.circuits.lens.result import ALL, LogitLens
from interp.circuits.lens.schema import LensCurve, LikelyToken
from interp.circuits.prompt_targets import PromptTargets, TokenChoice, prompts_and_targets
from interp.circuits.prompts import PromptSet, ReadAt
from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.hooks import Edits
from interp.engine.loading import Source, open_model
from interp.engine.options import LoadOptions
from interp.statistics.jackknife import IntervalArray

_LIKELIEST = 5
_ROWS_AT_ONCE = 256


def logit_lens(
    model: Source,
    prompts: Any,
    *,
    token: TokenChoice = None,
    against: TokenChoice = None,
    position: ReadAt | None = None,
    edit: Edits = None,
    seed: int = 0,
    **loading: Unpack[LoadOptions],
) -> LogitLens:
    """Find the layer at which an output appears, with the logit lens.

    The lens passes each layer's output through the model's final norm and unembedding, as if that
    layer were the last. At the last layer it therefore gives the model's real output. Early layers
    may hold the same information in a form that the unembedding cannot read.

    Args:
        model: A loaded model, a Hub id or a folder.
        prompts: A list of prompts as in `Model.encode`, or a single item or text.
        token: The id or text of the token whose logit is followed, or a list with one for each
            prompt. The default is the log-odds of a call against a decline. If every prompt is
            plain text, it is the logit of the token that the model predicts.
        against: A token whose logit is subtracted, or a list with one for each prompt.
        position: "last" reads the last token of the prompt. "decision" lets a model that thinks
            finish its reasoning first, and is the default for those log-odds.
        edit: One or more edits to apply, as in `Model.generate`. A model that thinks writes its
            reasoning under them.
        seed: Chooses the random tokens that are the control.
        **loading: Options of `load_model`, for a model given by name.

    Returns:
        The target and the likeliest tokens at each layer, for all prompts and for each condition.

    Raises:
        InterpError: If a prompt or a token is not valid, or the model's unembedding did not verify.

    Example:
        ```python
        lens = interp.logit_lens(model, interp.load_items("simpletoolhallu", tools=12))
        lens.plot()
        ```
    """
    loaded = open_model(model, loading)
    prompt_set, targets = prompts_and_targets(loaded, prompts, token, against, position, seed, edit)
    return read_lens(loaded, prompt_set, targets, prompt_set.record(loaded, "resid_post"))


@torch.no_grad()
def read_lens(
    model: Model, prompts: PromptSet, targets: PromptTargets, activations: Activations
) -> LogitLens:
    """Read the site resid_post of `activations`, which has one token for each prompt."""
    conditions = np.array(prompts.conditions)
    subsets = {ALL: np.ones(len(prompts), dtype=bool)}
    if len(set(conditions)) > 1:
        subsets |= {name: conditions == name for name in dict.fromkeys(prompts.conditions)}
    masks = torch.from_numpy(np.stack(list(subsets.values()))).float()
    values, probabilities, likeliest, random = [], [], [], []
    for layer in range(model.n_layers):
        stream = activations.layer("resid_post", layer)
        value, probability, totals = _read_layer(stream, targets, masks)
        values.append(value)
        probabilities.append(probability)
        likeliest.append([_likeliest(model, row) for row in totals / masks.sum(1, keepdim=True)])
        logits = targets.unembed.of_tokens(stream, targets.random_ids)
        random.append(targets.random_values(logits).mean(0).cpu().numpy())
    groups = np.array(prompts.groups)
    curves: dict[str, LensCurve] = {
        name: {
            "n": int(rows.sum()),
            "target": interval_lists(group_mean(np.array(values).T[rows], groups[rows].tolist())),
            "probability": np.array(probabilities).T[rows].mean(0).tolist(),
            "likeliest": [tokens[number] for tokens in likeliest],
        }
        for number, (name, rows) in enumerate(subsets.items())
    }
    draws = np.array(random)
    return LogitLens(
        model=model.describe(),
        prompts=prompts.describe(),
        target=targets.describe(),
        seed=targets.seed,
        curves=curves,
        random=interval_lists(IntervalArray(draws.mean(1), draws.min(1), draws.max(1))),
    )


def _read_layer(
    stream: Tensor, targets: PromptTargets, masks: Tensor
) -> tuple[list[float], list[float], Tensor]:
    """Each prompt's target and its probability, and each subset's sum of the distributions."""
    values, probabilities = [], []
    totals = torch.zeros(len(masks), len(targets.unembed.weight))
    for start in range(0, len(stream), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        logits = targets.unembed(stream[rows]).cpu()
        distributions = logits.softmax(-1)
        totals += masks[:, rows] @ distributions
        for target, row, distribution in zip(
            targets.each[rows], logits, distributions, strict=True
        ):
            values.append(float(target.from_logits(row[target.ids])))
            probabilities.append(float(distribution[target.tokens].sum()))
    return values, probabilities, totals


def _likeliest(model: Model, distribution: Tensor) -> list[LikelyToken]:
    probabilities, ids = distribution.topk(_LIKELIEST)
    return [
        {"text": model.template.text_of([index]), "probability": probability}
        for index, probability in zip(ids.tolist(), probabilities.tolist(), strict=True)
    ]
