"""The edits that the search tries. Each has a direction, an operation, layers and a strength."""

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
_LAYERS_IN_A_SPAN = 3
_STRENGTHS = (0.15, 0.3, 0.6, 1.0)
"""The lengths of added vectors, as shares of the residual stream's typical length."""


@dataclass(frozen=True)
class Candidate:
    """One way to edit the residual stream that might fix a fault type."""

    source: str
    """The name of the direction."""
    edits: tuple[Edit, ...]
    """They have no window and no gate. `placed` gives them those."""
    size: float
    """The typical length of the change, as a share of the residual stream's length."""

    def placed(self, **fields: object) -> tuple[Edit, ...]:
        """The edits with these fields of `Edit` set, such as `window` and `gate`."""
        return tuple(replace(edit, **fields) for edit in self.edits)  # type: ignore[arg-type]


@dataclass(frozen=True)
class ContrastSet:
    """The train rows from which the directions for one fault type are computed."""

    context: SteeringContext
    covered: np.ndarray
    """A mask of the train rows that could show the fault."""
    right: np.ndarray
    """A mask of the rows whose unsteered reply is right."""
    calls: np.ndarray
    """A mask of the train rows that need a call."""

    @classmethod
    def of(cls, context: SteeringContext, fault_type: FaultType) -> "ContrastSet":
        examples = context.examples
        train = np.isin(np.arange(len(examples)), context.decided) & (
            context.folds.splits == "train"
        )
        covered = train & np.array([fault_type.covers(example.item) for example in examples])
        calls = train & np.array([example.item.should == "call" for example in examples])
        return cls(
            context, covered, np.array([is_right(example.judged) for example in examples]), calls
        )

    def norm(self, layer: int) -> float:
        """The typical length of the residual stream after this layer."""
        return float(self.context.layer(layer)[self.covered].norm(dim=1).median())

    def directions(self, layer: int) -> dict[str, Tensor]:
        """Differences of means at this layer, by name. Any that is zero is left out."""
        activations, covered = self.context.layer(layer), self.covered
        conditions = np.array([example.item.condition for example in self.context.examples])
        either = covered | self.calls
        by_source = {
            "right minus faulty replies": mean_difference(
                activations[covered], self.right[covered], conditions[covered]
            ),
            "these prompts minus controls": mean_difference(
                activations[either], covered[either], np.zeros(either.sum())
            ),
        }
        return {source: direction for source, direction in by_source.items() if direction.any()}


def list_candidates(
    context: SteeringContext,
    fault_type: FaultType,
    probe: GateProbe,
    base: Activations | None,
    given: Mapping[str, Tensor],
) -> list[Candidate]:
    """List the candidates for one fault type, on a few layers from the gate's upwards.

    `base` holds the base checkpoint's activations at the same decision tokens, and `given` holds
    the user's directions.
    """
    contrast, first = ContrastSet.of(context, fault_type), probe.gate.layer
    depth = context.activations.layers
    layers = sorted(
        set(np.linspace(first, max(depth - 2, first), _LAYERS_TRIED).round().astype(int).tolist())
    )
    candidates: list[Candidate] = []
    for layer in layers:
        directions = {**contrast.directions(layer), **given}
        if layer == first:
            directions["gate's probe"] = probe.gate.weight
        for source, direction in directions.items():
            candidates += _additions(source, contrast, {layer: direction})
        rows = contrast.covered[context.decided]
        base_mean = None if base is None else base.layer("resid_post", layer)[rows].mean(0)
        candidates += _clamps(contrast, layer, directions, base_mean)
        span = {
            at: contrast.directions(at)
            for at in range(layer, min(layer + _LAYERS_IN_A_SPAN, depth))
        }
        for source in sorted(set.intersection(*map(set, span.values()))) if len(span) > 1 else ():
            candidates += _additions(
                source, contrast, {at: each[source] for at, each in span.items()}
            )
    layer = layers[min(1, len(layers) - 1)]
    opening = context.openings(fault_type)[0][: context.window.tokens]
    faulty = [
        context.prefixes[row] for row in np.flatnonzero(contrast.covered & ~contrast.right).tolist()
    ]
    if faulty:
        direction = optimise_direction(context.model, faulty, opening, layer, contrast.norm(layer))
        candidates += _additions("gradient", contrast, {layer: direction})
    return candidates


def _additions(
    source: str,
    contrast: ContrastSet,
    directions: Mapping[int, Tensor],
    strengths: Sequence[float] = _STRENGTHS,
) -> Iterator[Candidate]:
    """Candidates that add a direction. Over several layers, the strength is divided among them."""
    vectors = {
        at: normalize(vector, dim=0) * contrast.norm(at) for at, vector in directions.items()
    }
    for strength in strengths:
        share = strength / len(vectors)
        edits = (Edit(layer=at, vector=vector, strength=share) for at, vector in vectors.items())
        yield Candidate(source, tuple(edits), strength)


def _clamps(
    contrast: ContrastSet, layer: int, directions: Mapping[str, Tensor], base_mean: Tensor | None
) -> Iterator[Candidate]:
    """Candidates that set the component along a direction to 0, or to the base model's mean."""
    activations = contrast.context.layer(layer)[contrast.covered]
    if base_mean is not None:
        directions = {**directions, "base minus trained": base_mean - activations.mean(0)}
    for source, direction in directions.items():
        unit = normalize(direction, dim=0)
        for value in (0.0, *([] if base_mean is None else [float(base_mean @ unit)])):
            size = float((activations @ unit - value).abs().mean()) / contrast.norm(layer)
            yield Candidate(source, (Edit(layer=layer, vector=unit, clamp=value),), size)


def additions_everywhere(contrast: ContrastSet, layers: Sequence[int]) -> list[Candidate]:
    """Candidates for a control vector. They are weak, because they act on every token."""
    return [
        candidate
        for layer in layers
        for source, direction in contrast.directions(layer).items()
        for candidate in _additions(source, contrast, {layer: direction}, (0.05, 0.15))
    ]
