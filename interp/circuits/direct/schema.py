"""The stored data of direct logit attribution."""

from typing import Literal

from typing_extensions import TypedDict

from interp.circuits.schema import AnalysisData, TargetInfo
from interp.statistics.schema import Interval

ComponentKind = Literal["embedding", "head", "attention", "mlp", "biases", "pooling", "rounding"]


class Component(TypedDict):
    """One term of the sum that makes up the target."""

    name: str
    kind: ComponentKind
    layer: int | None
    head: int | None
    logit: Interval
    """Its mean contribution over the prompts."""
    random: float
    """The size of its largest mean contribution to any draw of random tokens."""


class DirectAttributionData(AnalysisData):
    """The keys that direct logit attribution adds to results.json."""

    target: TargetInfo
    seed: int
    total: Interval
    components: list[Component]
