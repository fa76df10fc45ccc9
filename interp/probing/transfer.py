"""Does the probe for an absent tool carry over to other conditions, checkpoints and data sets?"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from interp.engine import Model
from interp.errors import InterpError
from interp.evaluation.generation.observations import Example, Observations
from interp.probing.cross_validation import FEWEST_SCORED, FOLDS, POOLED, Folds, ProbeDataset
from interp.probing.intervals import as_interval
from interp.probing.schema import TransferMatrix
from interp.probing.scoring import Sweep
from interp.probing.solvers import Features, Method
from interp.probing.targets import ABSENT, CALLED_ANYWAY, TARGETS, build_dataset, is_absent
from interp.tasks import Item

MOST_OF_A_CLASS = 60


@dataclass(frozen=True)
class Domain:
    """A set of examples that a probe can be fitted on or scored on, with their activations."""

    activations: Tensor
    dataset: ProbeDataset
    contrast: str = POOLED


def transfer_matrix(
    domains: Mapping[str, Domain], method: Method, penalty: float
) -> TransferMatrix:
    """Fit a probe on each domain, and score it on every domain.

    The scores are cross-validated, so a probe is not scored on a tool that it was fitted on.
    """
    scorers = {name: domain.dataset.scorer(domain.contrast) for name, domain in domains.items()}
    usable = {name: scorer for name, scorer in scorers.items() if scorer}
    matrix: TransferMatrix = {}
    for source in usable if len(usable) > 1 else ():
        domain = domains[source]
        rows = domain.dataset.contrasts[domain.contrast]
        features = Features.of(domain.activations[None], torch.from_numpy(rows), dual=False)
        labels = torch.from_numpy(domain.dataset.labels).expand(FOLDS, -1)
        fitted = features.fit(
            method, labels, domain.dataset.folds.fitting(rows), torch.tensor(penalty)
        )
        weight, bias = (part[0] for part in features.unscaled(fitted))
        matrix[source] = {}
        for target, scorer in usable.items():
            scores = weight @ domains[target].activations.to(weight).T + bias[:, None]
            held_out = domains[target].dataset.folds.held_out(scores)
            matrix[source][target] = as_interval(scorer(held_out)["auroc"])
    return matrix


def across_inputs(
    model: Model, sweep: Sweep, other_sets: Mapping[str, list[Item]]
) -> dict[str, TransferMatrix]:
    """The transfer between the sweep's conditions, and between its items and other sets."""
    (site, layer), domains = sweep.best(ABSENT), {"these items": _with_tools(sweep, sweep)}
    for name, items in other_sets.items():
        observed = Observations.of_prompts(model, items, model.encode(items), [site])
        domains[name] = _other_domain(observed, observed.activations["last"].layer(site, layer))
    whole = Domain(sweep.activations.layer(site, layer), sweep.datasets[ABSENT])
    return {
        "conditions": _at_best(sweep, by_condition(whole)),
        "data sets": _at_best(sweep, domains),
    }


def across_checkpoints(base: Sweep, tuned: Sweep) -> TransferMatrix:
    """The transfer between the base model's activations and the trained model's."""
    return _at_best(tuned, {"base": _with_tools(base, tuned), "trained": _with_tools(tuned, tuned)})


def _at_best(reference: Sweep, domains: Mapping[str, Domain]) -> TransferMatrix:
    site, layer = reference.best(ABSENT)
    domains = {
        name: replace(domain, activations=domain.activations.to(reference.device))
        for name, domain in domains.items()
    }
    return transfer_matrix(
        domains, reference.method, float(reference.validated[ABSENT][site].penalty[layer])
    )


def _with_tools(sweep: Sweep, reference: Sweep) -> Domain:
    """The sweep's examples that offer a tool, at the best site and layer of `reference`.

    Prompts without tools are left out, because their length alone gives them away.
    """
    dataset = sweep.datasets[ABSENT]
    rows = dataset.known & np.array([bool(example.item.tools) for example in sweep.examples])
    return Domain(
        sweep.activations.layer(*reference.best(ABSENT)), replace(dataset, contrasts={POOLED: rows})
    )


def by_condition(whole: Domain) -> dict[str, Domain]:
    names = [name for name in whole.dataset.contrasts if name not in (POOLED, CALLED_ANYWAY)]
    return {name: replace(whole, contrast=name) for name in names}


def _other_domain(observed: Observations, activations: Tensor) -> Domain:
    """The domain of another item set. It needs no validation split, as it chooses nothing."""
    folds = Folds.of([replace(example.item, split="train") for example in observed.examples])
    return Domain(activations, build_dataset(ABSENT, TARGETS[ABSENT], observed.examples, folds))


def balanced_draw(name: str, items: Sequence[Item], seed: int) -> list[Item]:
    """Draw equal numbers of items that offer only wrong tools and items that need a call."""
    items = [item for item in items if item.tools]
    classes = [
        [i for i in items if is_absent(Example(i, [])) is absent] for absent in (True, False)
    ]
    size = min(MOST_OF_A_CLASS, *map(len, classes))
    if size < FEWEST_SCORED:
        raise InterpError(
            f"{name} has {len(classes[0])} items that offer only wrong tools and "
            f"{len(classes[1])} that need a call, and transfer needs {FEWEST_SCORED} of each. "
            "For BFCL, name a folder with both an irrelevance file and a simple one."
        )
    return [item for members in classes for item in random.Random(seed).sample(members, size)]
