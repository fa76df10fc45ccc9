"""Does the probe for an absent tool carry over to other conditions, checkpoints and data sets?"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp.engine import Model
from interp.errors import InterpError
from interp.evaluation.generation.observations import Example, Observations
from interp.probing.cross_validation import FEWEST_SCORED, FOLDS, POOLED, Folds, ProbeDataset
from interp.probing.scoring import Sweep
from interp.probing.solvers import Features, Method
from interp.probing.targets import ABSENT, CALLED_ANYWAY, TARGETS, build_dataset, is_absent
from interp.tasks import Item

MOST_OF_A_CLASS = 60


@dataclass(frozen=True)
class Domain:
    activations: Tensor
    problem: ProbeDataset
    contrast: str = POOLED


def transfer_matrix(
    domains: Mapping[str, Domain], method: Method, penalty: float
) -> dict[str, Any]:
    """AUROC by the domain that fits and the one that is scored. A tool never does both."""
    scorers = {name: own.problem.scorer(own.contrast) for name, own in domains.items()}
    usable = {name: scorer for name, scorer in scorers.items() if scorer}
    matrix: dict[str, Any] = {}
    for source in usable if len(usable) > 1 else ():
        own = domains[source]
        rows = own.problem.contrasts[own.contrast]
        features = Features.of(own.activations[None], torch.from_numpy(rows), dual=False)
        labels = torch.from_numpy(own.problem.labels).expand(FOLDS, -1)
        fitted = features.fit(
            method, labels, own.problem.folds.fitting(rows), torch.tensor(penalty)
        )
        weight, bias = (part[0] for part in features.unscaled(fitted))
        matrix[source] = {}
        for target, scorer in usable.items():
            scores = weight @ domains[target].activations.T + bias[:, None]
            held_out = domains[target].problem.folds.held_out(scores)
            matrix[source][target] = scorer(held_out)["auroc"].to_json()
    return matrix


def across_inputs(model: Model, sweep: Sweep, outside: Mapping[str, list[Item]]) -> dict[str, Any]:
    (site, layer), domains = sweep.best(ABSENT), {"these items": _with_tools(sweep, sweep)}
    for name, items in outside.items():
        observed = Observations.of_prompts(model, items, model.encode(items), [site])
        domains[name] = _outside(observed, observed.activations["last"].layer(site, layer))
    whole = Domain(sweep.activations.layer(site, layer), sweep.problems[ABSENT])
    return {
        "conditions": _at_best(sweep, by_condition(whole)),
        "data sets": _at_best(sweep, domains),
    }


def across_checkpoints(base: Sweep, tuned: Sweep) -> dict[str, Any]:
    return _at_best(tuned, {"base": _with_tools(base, tuned), "trained": _with_tools(tuned, tuned)})


def _at_best(lead: Sweep, domains: Mapping[str, Domain]) -> dict[str, Any]:
    site, layer = lead.best(ABSENT)
    return transfer_matrix(domains, lead.method, float(lead.found[ABSENT][site].penalty[layer]))


def _with_tools(sweep: Sweep, lead: Sweep) -> Domain:
    """A prompt with no tool at all is told apart by its length alone."""
    problem = sweep.problems[ABSENT]
    rows = problem.known & np.array([bool(example.item.tools) for example in sweep.examples])
    return Domain(
        sweep.activations.layer(*lead.best(ABSENT)), replace(problem, contrasts={POOLED: rows})
    )


def by_condition(whole: Domain) -> dict[str, Domain]:
    names = [name for name in whole.problem.contrasts if name not in (POOLED, CALLED_ANYWAY)]
    return {name: replace(whole, contrast=name) for name in names}


def _outside(observed: Observations, activations: Tensor) -> Domain:
    """Nothing is chosen on it, so none of its items are set aside."""
    folds = Folds.of([replace(example.item, split="train") for example in observed.examples])
    return Domain(activations, build_dataset(ABSENT, TARGETS[ABSENT], observed.examples, folds))


def balanced_draw(name: str, items: Sequence[Item], seed: int) -> list[Item]:
    items = [item for item in items if item.tools]
    classes = [[i for i in items if is_absent(Example(i, [])) is own] for own in (True, False)]
    size = min(MOST_OF_A_CLASS, *map(len, classes))
    if size < FEWEST_SCORED:
        raise InterpError(
            f"{name} has {len(classes[0])} items that offer only wrong tools and "
            f"{len(classes[1])} that need a call, and transfer needs {FEWEST_SCORED} of each. "
            "For BFCL, name a folder with both an irrelevance file and a simple one."
        )
    return [item for own in classes for item in random.Random(seed).sample(own, size)]
