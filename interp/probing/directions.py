"""Finding directions in one layer, and describing how they relate and which tokens they promote."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from interp.engine import Model
from interp.engine.hooks import Site, Unembed
from interp.engine.prompts import ChatTemplate
from interp.evaluation.generation.observations import Example
from interp.probing.calibration import fit_calibrated
from interp.probing.schema import DirectionGeometry
from interp.probing.scoring import Sweep
from interp.probing.targets import ABSENT
from interp.statistics.jackknife import deal_blocks

DECLINE = "I'm sorry, but I don't have a tool that can do that for you."

_MOST_PAIRS = 32
_TOKENS_SHOWN = 8


def mean_difference(activations: Tensor, labels: np.ndarray, strata: np.ndarray) -> Tensor:
    """The mean of the positive rows minus the mean of the negative rows.

    It is taken within each stratum and then averaged, so differences between strata cancel.
    """
    weights = np.zeros(len(labels))
    total = 0.0
    for stratum in np.unique(strata):
        yes, no = (strata == stratum) & labels, (strata == stratum) & ~labels
        if yes.any() and no.any():
            weight = 1 / (1 / yes.sum() + 1 / no.sum())
            weights += weight * (yes / yes.sum() - no / no.sum())
            total += weight
    return torch.tensordot(torch.from_numpy(weights / (total or 1)).float(), activations, dims=1)


def target_directions(
    sweep: Sweep, layer: int
) -> tuple[dict[str, Tensor], dict[str, float | None]]:
    """Each target's probe weight and mean difference, and the reliability of the latter.

    The reliability is the cosine between the mean differences of two halves of the train tools.
    """
    activations = sweep.activations.layer(sweep.main_site, layer)
    conditions = np.array([example.item.condition for example in sweep.examples])
    phrasings = np.array([str(e.item.metadata.get("phrasing")) for e in sweep.examples])
    directions = {}
    reliability: dict[str, float | None] = {}
    for target, by_site in sweep.validated.items():
        dataset, strata = sweep.datasets[target], phrasings if target == ABSENT else conditions
        penalty = float(by_site[sweep.main_site].penalty[layer])
        weight, _ = fit_calibrated(activations.to(sweep.device), dataset, sweep.method, penalty)
        directions[f"{target} probe"] = weight
        train = dataset.known & (dataset.folds.splits == "train")
        blocks = deal_blocks(dataset.folds.groups.tolist())
        odd = np.array([blocks[group] % 2 == 1 for group in dataset.folds.groups])
        whole, *halves = (
            mean_difference(activations[rows], dataset.labels[rows], strata[rows])
            for rows in (train, train & odd, train & ~odd)
        )
        directions[f"{target} means"] = whole
        reliability[f"{target} means"] = float(cosine_similarity(halves[0], halves[1], dim=0))
    return {name: vector for name, vector in directions.items() if vector.any()}, reliability


def training_shift(base: Sweep, tuned: Sweep, layer: int) -> Tensor:
    """The trained model's mean activation minus the base model's, on the train split."""
    before, after = (sweep.activations.layer(tuned.main_site, layer) for sweep in (base, tuned))
    return (after - before)[tuned.datasets[ABSENT].folds.splits == "train"].mean(0)


def paired_continuations(
    model: Model, examples: Sequence[Example], site: Site, layer: int
) -> Tensor | None:
    """The mean activation over the start of a hallucinated answer, minus that over a decline.

    Both follow the same prompt. The result is None if no train reply hallucinated.
    """
    (decline,) = model.template.tokenize_prose([DECLINE])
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
    activations = model.record(prefixes * 2, [site], position="reply_mean", replies=replies)
    hallucinating, honest = activations.layer(site, layer).chunk(2)
    return (hallucinating - honest).mean(0)


def describe_directions(
    directions: Mapping[str, Tensor], unembed: Unembed | None, template: ChatTemplate
) -> DirectionGeometry:
    """The cosines between the directions, and the tokens that each promotes and suppresses."""
    units = normalize(torch.stack(list(directions.values())))
    geometry: DirectionGeometry = {
        "names": list(directions),
        "cosines": (units @ units.T).double().numpy().round(3),  # type: ignore[typeddict-item]
    }
    if unembed:
        # Subtracting the logits of the zero vector removes the head's biases.
        logits = unembed(units) - unembed(torch.zeros_like(units[:1]))
        geometry["promoted"] = _top_tokens(logits, template)
        geometry["suppressed"] = _top_tokens(-logits, template)
    return geometry


def _top_tokens(logits: Tensor, template: ChatTemplate) -> list[list[str]]:
    top = logits.topk(_TOKENS_SHOWN).indices.tolist()
    return [[template.text_of([token]) for token in tokens] for tokens in top]
