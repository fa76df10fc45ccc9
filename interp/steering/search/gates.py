"""The gates of a hooked intervention: one probe for each fault type, all on the same layer."""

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
"""The share of the layers in which a gate may lie. The edit needs the rest to take effect."""


@dataclass(frozen=True)
class GateProbe:
    """A calibrated linear probe that recognises the prompts which can show one fault type."""

    gate: Gate
    """The gate that opens at a probability of one half."""
    probabilities: np.ndarray
    """Each row's probability, from a probe that did not see its tool. It is 0 with no decision."""

    def fires(self, threshold: float | None) -> np.ndarray:
        """A mask of the rows on which the gate opens. Without a threshold, that is every row."""
        return self.probabilities > (-1 if threshold is None else threshold)

    def at(self, threshold: float) -> Gate:
        """The gate that opens above this probability."""
        return replace(self.gate, bias=self.gate.bias - float(logit(threshold)))


def fit_gate_probes(context: SteeringContext) -> dict[FaultType, GateProbe]:
    """Fit a probe for each fault type that has enough items. The test tools are not used."""
    datasets = {fault_type: _build_dataset(context, fault_type) for fault_type in FAULT_TYPES}
    usable = {fault.name: dataset for fault, dataset in datasets.items() if not dataset.shortage()}
    present = {fault: dataset for fault, dataset in datasets.items() if dataset.labels.any()}
    if not usable:
        fault_type = next(iter(present), FAULT_TYPES[0])
        raise InterpError(
            f"To fit a gate for the fault {fault_type.name!r}, there are "
            f"{datasets[fault_type].shortage()}. Give more items, or raise --tools (tools= in "
            "load_items)."
        )
    for fault_type, dataset in present.items():
        if fault_type.name not in usable:
            warn(f"The fault {fault_type.name!r} is left alone: {dataset.shortage()}.")
    layers = max(int(_DEEPEST * context.activations.layers), 1)
    sweeps = sweep_layers(context.layer, layers, usable, "logistic")
    layer = int(next(iter(sweeps.values())).validation_score.argmax())
    return {
        fault_type: _fit(
            context, usable[fault_type.name], layer, float(sweeps[fault_type.name].penalty[layer])
        )
        for fault_type in FAULT_TYPES
        if fault_type.name in usable
    }


def _build_dataset(context: SteeringContext, fault_type: FaultType) -> ProbeDataset:
    items = [example.item for example in context.examples]
    labels, folds = np.array(list(map(fault_type.covers, items))), context.folds
    # A row with an earlier fault type belongs to that type's gate, so this one may ignore it.
    taken = [
        any(fault.covers(item) for fault in FAULT_TYPES[: FAULT_TYPES.index(fault_type)])
        for item in items
    ]
    known = np.isin(np.arange(len(items)), context.decided) & ~np.array(taken)
    known &= folds.splits != "test"
    calls = np.array([item.should == "call" for item in items])
    return ProbeDataset(labels, {POOLED: known, "against calls": known & (labels | calls)}, folds)


def _fit(context: SteeringContext, dataset: ProbeDataset, layer: int, penalty: float) -> GateProbe:
    """Fit on train and validation tools together, and calibrate by cross-validation."""
    # `Folds` leaves out the validation split, so the test items are given that name here.
    folds = Folds.of(
        [
            replace(example.item, split="validation" if example.item.split == "test" else "train")
            for example in context.examples
        ]
    )
    activations, known = context.layer(layer), torch.from_numpy(dataset.known)
    labels, masks = (
        torch.from_numpy(dataset.labels),
        torch.cat([folds.fitting(dataset.known), known[None]]),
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
