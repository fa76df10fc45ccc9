"""A probe for each concern, all on one layer, that says which rows to steer."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import expit, logit

from interp.engine.hooks import Gate
from interp.errors import InterpError, warn
from interp.probing.calibration import platt
from interp.probing.cross_validation import POOLED, Folds, ProbeDataset
from interp.probing.solvers import Features
from interp.probing.sweep import sweep_layers
from interp.steering.context import SteeringContext
from interp.steering.fault_types import FAULT_TYPES, FaultType

_DEEPEST = 0.75
"""Of the layers. A gate leaves the rest for the edit to take effect."""


@dataclass(frozen=True)
class GateProbe:
    gate: Gate
    """At a probability of one half."""
    probabilities: np.ndarray
    """For each row, from a probe that did not see its tool. 0 if it never reaches a decision."""

    def fires(self, threshold: float | None) -> np.ndarray:
        """With no threshold, every row does."""
        return self.probabilities > (-1 if threshold is None else threshold)

    def at(self, threshold: float) -> Gate:
        return replace(self.gate, bias=self.gate.bias - float(logit(threshold)))


def fit_detectors(context: SteeringContext) -> dict[FaultType, GateProbe]:
    """For the concerns that have enough examples. Nothing is fitted or chosen on test tools."""
    problems = {concern: _pose(context, concern) for concern in FAULT_TYPES}
    usable = {c.name: own for c, own in problems.items() if not own.shortage()}
    present = {c: own for c, own in problems.items() if own.labels.any()}
    if not usable:
        concern = next(iter(present), FAULT_TYPES[0])
        raise InterpError(
            f"To fit a gate for the fault {concern.name!r}, there are "
            f"{problems[concern].shortage()}. Give more items, or raise --tools."
        )
    for concern, problem in present.items():
        if concern.name not in usable:
            warn(f"The fault {concern.name!r} is left alone: {problem.shortage()}.")
    layers = max(int(_DEEPEST * context.activations.layers), 1)
    found = sweep_layers(context.layer, layers, usable, "logistic")
    layer = int(next(iter(found.values())).merit.argmax())
    return {
        concern: _fit(
            context, usable[concern.name], layer, float(found[concern.name].penalty[layer])
        )
        for concern in FAULT_TYPES
        if concern.name in usable
    }


def _pose(context: SteeringContext, concern: FaultType) -> ProbeDataset:
    items = [example.item for example in context.examples]
    labels, folds = np.array(list(map(concern.covers, items))), context.folds
    # Rows of a higher priority are another gate's, so this one need not tell them apart.
    taken = [
        any(c.covers(item) for c in FAULT_TYPES[: FAULT_TYPES.index(concern)]) for item in items
    ]
    known = np.isin(np.arange(len(items)), context.decided) & ~np.array(taken)
    known &= folds.splits != "test"
    calls = np.array([item.should == "call" for item in items])
    return ProbeDataset(labels, {POOLED: known, "against calls": known & (labels | calls)}, folds)


def _fit(context: SteeringContext, problem: ProbeDataset, layer: int, penalty: float) -> GateProbe:
    """On train and validation tools together, and calibrated by cross-validation over them."""
    # `Folds` leaves out what it takes for the validation split.
    folds = Folds.of(
        [
            replace(own.item, split="validation" if own.item.split == "test" else "train")
            for own in context.examples
        ]
    )
    activations, known = context.layer(layer), torch.from_numpy(problem.known)
    labels, masks = (
        torch.from_numpy(problem.labels),
        torch.cat([folds.fitting(problem.known), known[None]]),
    )
    features = Features.of(activations[None], known, dual=False)
    fitted = features.fit("logistic", labels.expand(len(masks), -1), masks, torch.tensor(penalty))
    weights, biases = (part[0] for part in features.unscaled(fitted))
    scores = weights @ activations.T + biases[:, None]
    unseen = np.where(folds.folds >= 0, folds.held_out(scores[:-1]), scores[-1].numpy())
    slope, offset = platt(torch.from_numpy(unseen)[known], labels[known])
    probabilities = np.zeros(len(activations))
    probabilities[context.decided] = expit(slope * unseen.astype(float) + offset)[context.decided]
    gate = Gate(layer=layer, weight=slope * weights[-1], bias=slope * float(biases[-1]) + offset)
    return GateProbe(gate, probabilities)
