"""A cheap first score for many candidates, from the first token of the answer alone."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine import Edit, Model
from interp.engine.hooks import Unembed
from interp.engine.suffix_batch import prefill_prefixes
from interp.probing.first_token import unembed_of


def screen(
    model: Model,
    prefixes: Sequence[list[int]],
    candidates: Sequence[Sequence[Edit]],
    openings: Sequence[int],
) -> Float[Tensor, "prefix candidate"]:
    """The log-odds that the answer begins with a token in `openings`, under each candidate.

    The edits act on the last token of each prefix. The keys and values of the earlier tokens are
    computed once and shared by all candidates.
    """
    unembed, scores = unembed_of(model), torch.empty(len(prefixes), len(candidates))
    for suffixes in prefill_prefixes(model.runtime, prefixes, label="screening"):
        for chunk in suffixes.chunks(len(candidates)):
            by_layer = defaultdict(list)
            for variant, edits in enumerate(candidates[chunk.start : chunk.stop]):
                for edit in edits:
                    by_layer[edit.layer, "resid_post"].append((variant, edit))
            hooks = {place: partial(_apply, placed) for place, placed in by_layer.items()}
            log_odds = opening_log_odds(unembed, suffixes.run(hooks, len(chunk)), openings)
            scores[suffixes.rows, chunk.start : chunk.stop] = log_odds
    return scores


def opening_log_odds(unembed: Unembed, residual: Tensor, openings: Sequence[int]) -> Tensor:
    """The log-odds of `openings` against all other tokens, so that nonsense earns nothing."""
    logits = unembed(residual)
    wanted = logits[..., openings].logsumexp(-1)
    logits[..., openings] = -torch.inf
    return (wanted - logits.logsumexp(-1)).cpu()


def _apply(edits: Sequence[tuple[int, Edit]], activation: Tensor) -> Tensor:
    edited = activation.clone()
    for variant, edit in edits:
        edited[:, variant] += edit.change(edited[:, variant]).to(edited.dtype)
    return edited
