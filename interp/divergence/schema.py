"""The data of a divergence result, as `Divergence` holds it and results.json stores it.

An *input set* is one tool condition, one reference set, "tool" (the mean over the tool conditions)
or "tool - REFERENCE" (the gap between that mean and a reference). An undefined number is None.
"""

from typing import NotRequired

from pydantic import SkipValidation
from typing_extensions import TypedDict

from interp.engine.schema import ModelInfo


class CheckpointInfo(ModelInfo):
    """One of the models that were compared."""

    step: int | None
    """The training step, if the checkpoint came from a training run's folder."""
    layers: int


class InputsInfo(TypedDict):
    """The prompts that every checkpoint read."""

    conditions: list[str]
    references: list[str]
    items_per_set: int
    groups: int
    """How many different tools the tool prompts cover."""
    mean_tokens: dict[str, float]
    """The mean length of a prompt in each condition and reference set."""
    fingerprint: str
    reconstruction: bool
    """Whether the tool prompts come from the built-in reconstruction of SimpleToolHalluBench."""


class DivergenceSettings(TypedDict):
    """The arguments of `diverge` that affect its numbers, each stored as it was given."""

    position: str
    max_new_tokens: SkipValidation[int]
    seed: SkipValidation[int]


class MeasureValue(TypedDict):
    """One value of a measure with its 95% interval. A shuffled floor has no interval."""

    value: float | None
    low: NotRequired[float | None]
    high: NotRequired[float | None]


class MeasureByLayer(TypedDict):
    """A measure and its 95% interval at every layer. A shuffled floor has no interval."""

    value: list[float | None]
    low: NotRequired[list[float | None]]
    high: NotRequired[list[float | None]]


class WeightChange(TypedDict):
    """How far training moved one weight tensor."""

    layer: int | None
    """None for a weight outside the blocks, such as the embedding."""
    module: str
    change: float | None
    """The Frobenius norm of the difference."""
    relative: float | None
    """That norm divided by the norm of the base weight."""


class CheckpointDivergence(TypedDict):
    """How one trained checkpoint differs from the base model."""

    model: CheckpointInfo
    base_layers: list[int]
    """For each layer of the checkpoint, the base layer that it was compared with."""
    same_token_ids: bool
    layers: dict[str, dict[str, dict[str, MeasureByLayer]]]
    """Indexed by site, input set and measure."""
    mean_over_layers: dict[str, dict[str, dict[str, MeasureValue]]]
    """Indexed by site, input set and measure."""
    final_kl: dict[str, MeasureValue]
    """The KL divergence between the two models' next-token predictions, for each input set."""
    direction_shares: dict[str, dict[str, list[list[float | None]]]]
    """The share of the squared shift, indexed by site, input set, layer and leading direction."""
    weights: list[WeightChange]


class DivergenceData(TypedDict):
    """The keys that a divergence run adds to results.json."""

    base: CheckpointInfo
    inputs: InputsInfo
    settings: DivergenceSettings
    checkpoints: list[CheckpointDivergence]
