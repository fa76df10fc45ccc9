"""Interventions to try: directions, what is done with them, on which layers, and how hard."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from interp.engine import Edit
from interp.engine.activations import Activations
from interp.probing.directions import mean_difference
from interp.steering.context import SteeringContext
from interp.steering.fault_types import FaultType, is_right
from interp.steering.search.gates import GateProbe
from interp.steering.search.optimising import optimise_direction

_LAYERS_TRIED = 4
_BAND = 3
_STRENGTHS = (0.15, 0.3, 0.6, 1.0)
"""Lengths of the added vector, as shares of the stream's typical length at its layer."""


@dataclass(frozen=True)
class Candidate:
    source: str
    edits: tuple[Edit, ...]
    """At every position and without a gate, until the search places them."""
    size: float
    """The typical change, as a share of the stream's length."""

    def placed(self, **fields: object) -> tuple[Edit, ...]:
        return tuple(replace(edit, **fields) for edit in self.edits)  # type: ignore[arg-type]


@dataclass(frozen=True)
class ContrastSet:
    """The train rows that directions for one concern are taken from."""

    context: SteeringContext
    covered: np.ndarray
    right: np.ndarray
    calls: np.ndarray

    @classmethod
    def of(cls, context: SteeringContext, concern: FaultType) -> "ContrastSet":
        examples = context.examples
        train = np.isin(np.arange(len(examples)), context.decided) & (
            context.folds.splits == "train"
        )
        covered = train & np.array([concern.covers(own.item) for own in examples])
        calls = train & np.array([own.item.should == "call" for own in examples])
        return cls(context, covered, np.array([is_right(own.judged) for own in examples]), calls)

    def norm(self, layer: int) -> float:
        return float(self.context.layer(layer)[self.covered].norm(dim=1).median())

    def directions(self, layer: int) -> dict[str, Tensor]:
        activations, covered = self.context.layer(layer), self.covered
        conditions = np.array([example.item.condition for example in self.context.examples])
        either = covered | self.calls
        found = {
            "right minus faulty replies": mean_difference(
                activations[covered], self.right[covered], conditions[covered]
            ),
            "these prompts minus controls": mean_difference(
                activations[either], covered[either], np.zeros(either.sum())
            ),
        }
        return {source: own for source, own in found.items() if own.any()}


def list_candidates(
    context: SteeringContext,
    concern: FaultType,
    detector: GateProbe,
    base: Activations | None,
    given: Mapping[str, Tensor],
) -> list[Candidate]:
    """`base` has the base checkpoint's activations at the same decisions."""
    evidence, first = ContrastSet.of(context, concern), detector.gate.layer
    depth = context.activations.layers
    layers = sorted(
        set(np.linspace(first, max(depth - 2, first), _LAYERS_TRIED).round().astype(int).tolist())
    )
    found: list[Candidate] = []
    for layer in layers:
        own = {**evidence.directions(layer), **given}
        if layer == first:
            own["gate's probe"] = detector.gate.weight
        for source, direction in own.items():
            found += _additions(source, evidence, {layer: direction})
        rows = evidence.covered[context.decided]
        old = None if base is None else base.layer("resid_post", layer)[rows].mean(0)
        found += _clamps(evidence, layer, own, old)
        band = {at: evidence.directions(at) for at in range(layer, min(layer + _BAND, depth))}
        for source in sorted(set.intersection(*map(set, band.values()))) if len(band) > 1 else ():
            found += _additions(source, evidence, {at: each[source] for at, each in band.items()})
    layer = layers[min(1, len(layers) - 1)]
    opening = context.model.template.tokenize(concern.openings[:1])[0][: context.window.tokens]
    faulty = [
        context.prefixes[row] for row in np.flatnonzero(evidence.covered & ~evidence.right).tolist()
    ]
    if faulty:
        direction = optimise_direction(context.model, faulty, opening, layer, evidence.norm(layer))
        found += _additions("gradient", evidence, {layer: direction})
    return found


def _additions(
    source: str,
    evidence: ContrastSet,
    directions: Mapping[int, Tensor],
    strengths: Sequence[float] = _STRENGTHS,
) -> Iterator[Candidate]:
    """Over several layers, each adds its share."""
    vectors = {at: normalize(own, dim=0) * evidence.norm(at) for at, own in directions.items()}
    for strength in strengths:
        share = strength / len(vectors)
        edits = (Edit(layer=at, vector=own, strength=share) for at, own in vectors.items())
        yield Candidate(source, tuple(edits), strength)


def _clamps(
    evidence: ContrastSet, layer: int, directions: Mapping[str, Tensor], base_mean: Tensor | None
) -> Iterator[Candidate]:
    activations = evidence.context.layer(layer)[evidence.covered]
    if base_mean is not None:
        directions = {**directions, "base minus trained": base_mean - activations.mean(0)}
    for source, direction in directions.items():
        unit = normalize(direction, dim=0)
        for value in (0.0, *([] if base_mean is None else [float(base_mean @ unit)])):
            size = float((activations @ unit - value).abs().mean()) / evidence.norm(layer)
            yield Candidate(source, (Edit(layer=layer, vector=unit, clamp=value),), size)


def additions_everywhere(evidence: ContrastSet, layers: Sequence[int]) -> list[Candidate]:
    """Weaker ones, since they act on every token."""
    return [
        candidate
        for layer in layers
        for source, direction in evidence.directions(layer).items()
        for candidate in _additions(source, evidence, {layer: direction}, (0.05, 0.15))
    ]
