"""The stored data of attribution patching."""

from typing_extensions import TypedDict

from interp.circuits.schema import AnalysisData, TargetInfo
from interp.engine.schema import ModelInfo
from interp.statistics.schema import Interval


class EffectSettings(TypedDict):
    """How the components were patched and chosen."""

    position: str
    condition: str | None
    """The condition of the destinations, if the pairs were made from items."""
    confirm: int
    seed: int


class ConfirmedComponent(TypedDict):
    """The real effect of patching one head, neuron or whole MLP."""

    kind: str
    layer: int
    number: int
    chosen: str
    """Why it was patched: "top" for its estimate, or "random" as a control."""
    exact: Interval


class JointEffect(TypedDict):
    """The real effect of patching `count` top components at once, and as many random ones."""

    kind: str
    count: int
    top: Interval
    random: Interval


class Confirmation(TypedDict):
    """The results of real patching."""

    pairs: int
    gap: Interval
    """The target on the sources less that on the destinations, without any patch."""
    components: list[ConfirmedComponent]
    together: list[JointEffect]


class ComponentEffectsData(AnalysisData):
    """The keys of `ComponentEffects` in results.json. The estimates are in a file of their own."""

    tuned: ModelInfo | None
    target: TargetInfo
    settings: EffectSettings
    estimated_on: int
    gap: Interval
    confirmation: Confirmation | None
