"""Scoring many candidates by the answer's first token, on keys and values computed once."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from interp.engine import Edit, Model
from interp.engine.hooks import Unembed
from interp.engine.suffix_batch import prefill_prefixes
from interp.probing.first_token import readout_of


def screen(
    model: Model,
    prefixes: Sequence[list[int]],
    candidates: Sequence[Sequence[Edit]],
    openings: Sequence[int],
) -> Tensor:
    """[prefix, candidate]: the log-odds of `openings`, with the edits on the decision token."""
    unembed, scores = readout_of(model), torch.empty(len(prefixes), len(candidates))
    for tails in prefill_prefixes(model.runtime, prefixes, label="screening"):
        for chunk in tails.chunks(len(candidates)):
            by_layer = defaultdict(list)
            for variant, edits in enumerate(candidates[chunk.start : chunk.stop]):
                for edit in edits:
                    by_layer[edit.layer, "resid_post"].append((variant, edit))
            hooks = {place: partial(_apply, own) for place, own in by_layer.items()}
            found = opening_log_odds(unembed, tails.run(hooks, len(chunk)), openings)
            scores[tails.rows, chunk.start : chunk.stop] = found
    return scores


def opening_log_odds(unembed: Unembed, residual: Tensor, openings: Sequence[int]) -> Tensor:
    """Against every other token, so that a candidate gains nothing by making the model babble."""
    logits = unembed(residual)
    wanted = logits[..., openings].logsumexp(-1)
    logits[..., openings] = -torch.inf
    return (wanted - logits.logsumexp(-1)).cpu()


def _apply(edits: Sequence[tuple[int, Edit]], activation: Tensor) -> Tensor:
    edited = activation.clone()
    for variant, edit in edits:
        edited[:, variant] += edit.change(edited[:, variant]).to(edited.dtype)
    return edited
