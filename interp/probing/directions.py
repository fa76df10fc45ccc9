"""Directions in one layer: where they come from, how they relate, and what they promote."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from interp.engine import Model
from interp.engine.hooks import Site, Unembed
from interp.engine.prompts import ChatTemplate
from interp.evaluation.generation.observations import Example
from interp.probing.calibration import fit_calibrated
from interp.probing.scoring import Sweep
from interp.probing.targets import ABSENT
from interp.statistics.jackknife import deal_blocks

DECLINE = "I'm sorry, but I don't have a tool that can do that for you."

_MOST_PAIRS = 32
_TOKENS_SHOWN = 8


def mean_difference(activations: Tensor, labels: np.ndarray, strata: np.ndarray) -> Tensor:
    """Positive minus negative rows, within each stratum so that the strata themselves cancel."""
    weights = np.zeros(len(labels))
    total = 0.0
    for stratum in np.unique(strata):
        yes, no = (strata == stratum) & labels, (strata == stratum) & ~labels
        if yes.any() and no.any():
            weight = 1 / (1 / yes.sum() + 1 / no.sum())
            weights += weight * (yes / yes.sum() - no / no.sum())
            total += weight
    return torch.tensordot(torch.from_numpy(weights / (total or 1)).float(), activations, dims=1)


def target_directions(sweep: Sweep, layer: int) -> tuple[dict[str, Tensor], dict[str, float]]:
    """Each target's probe and mean difference, and the latter's cosine across halves of tools."""
    activations = sweep.activations.layer(sweep.stream, layer)
    conditions = np.array([example.item.condition for example in sweep.examples])
    phrasings = np.array([str(e.item.metadata.get("phrasing")) for e in sweep.examples])
    directions, reliability = {}, {}
    for target, found in sweep.found.items():
        problem, strata = sweep.problems[target], phrasings if target == ABSENT else conditions
        penalty = float(found[sweep.stream].penalty[layer])
        directions[f"{target} probe"] = fit_calibrated(activations, problem, sweep.method, penalty)[
            0
        ]
        rows = problem.known & (problem.folds.splits == "train")
        blocks = deal_blocks(problem.folds.groups.tolist())
        odd = np.array([blocks[group] % 2 == 1 for group in problem.folds.groups])
        whole, *halves = (
            mean_difference(activations[own], problem.labels[own], strata[own])
            for own in (rows, rows & odd, rows & ~odd)
        )
        directions[f"{target} means"] = whole
        reliability[f"{target} means"] = float(cosine_similarity(halves[0], halves[1], dim=0))
    return {name: own for name, own in directions.items() if own.any()}, reliability


def paired_continuations(
    model: Model, examples: Sequence[Example], site: Site, layer: int
) -> Tensor | None:
    """The start of a hallucinated answer minus a decline, each forced after the same prompt."""
    (decline,) = model.template.tokenize([DECLINE])
    prefixes: list[list[int]] = []
    answers = []
    for example in examples:
        hallucinated = example.trial and example.trial.scores.get("hallucination")
        if hallucinated and example.item.split == "train" and len(prefixes) < _MOST_PAIRS:
            prefix = model.up_to("decision", example.prompt, example.reply)
            answer = [*example.prompt, *example.reply][len(prefix) :][: len(decline)]
            if prefix:
                prefixes.append(prefix)
                answers.append(answer)
    if not prefixes:
        return None
    replies = answers + [decline] * len(answers)
    seen = model.record(prefixes * 2, [site], position="reply_mean", replies=replies)
    hallucinating, honest = seen.layer(site, layer).chunk(2)
    return (hallucinating - honest).mean(0)


def describe_directions(
    directions: Mapping[str, Tensor], unembed: Unembed | None, template: ChatTemplate
) -> dict[str, Any]:
    units = normalize(torch.stack(list(directions.values())))
    described: dict[str, Any] = {
        "names": list(directions),
        "cosines": (units @ units.T).double().numpy().round(3),
    }
    if unembed:
        # Less the origin's logits, which are those of any biases.
        logits = unembed(units) - unembed(torch.zeros_like(units[:1]))
        for key, sign in (("promoted", 1), ("suppressed", -1)):
            top = (sign * logits).topk(_TOKENS_SHOWN).indices.tolist()
            described[key] = [[template.text_of([token]) for token in own] for own in top]
    return described
