"""What a training run stores: its results.json, and the card.json of each checkpoint."""

from typing import Literal, NotRequired

from pydantic import SkipValidation
from typing_extensions import TypedDict

from interp.engine.schema import ModelInfo

Recipe = Literal["sft", "grpo", "dpo", "relign", "kdpo"]


class CurvePoint(TypedDict):
    """The measurements of one optimiser step. A number that was not finite is None."""

    step: int
    loss: float | None
    reward: NotRequired[float | None]
    """The mean reward of the step's rollouts. Only grpo has this key and the next three."""
    unequal_groups: NotRequired[float | None]
    """The share of tasks whose rollouts earned different rewards. Only those teach anything."""
    reply_tokens: NotRequired[float | None]
    calls: NotRequired[float | None]
    margin: NotRequired[float | None]
    """DPO's reward for the better reply less that for the worse. Preference recipes have it."""
    preferred: NotRequired[float | None]
    """The share of pairs whose margin is positive."""


class TrainingDataInfo(TypedDict):
    """What a run was trained on, with a fingerprint that tells whether two runs had the same."""

    conditions: dict[str, int]
    """The number of training examples in each condition."""
    groups: int
    fingerprint: str


class TrainSettings(TypedDict):
    """The arguments of `train`, with the recipe's defaults filled in.

    An argument is stored as it was given, such as think=1 or save_every=50.0. The keys marked
    `SkipValidation` may therefore hold another type.
    """

    recipe: Recipe
    steps: SkipValidation[int]
    batch_size: SkipValidation[int]
    micro_batches: SkipValidation[int]
    learning_rate: SkipValidation[float]
    lora_rank: SkipValidation[int | None]
    think: SkipValidation[bool | None]
    save_every: SkipValidation[int]
    seed: SkipValidation[int]
    extra_distractors: SkipValidation[int]
    indecisive: NotRequired[SkipValidation[bool]]
    group_size: SkipValidation[int]
    temperature: SkipValidation[float]
    max_new_tokens: SkipValidation[int]
    turns: SkipValidation[int]
    call_penalty: NotRequired[SkipValidation[float]]
    beta: NotRequired[SkipValidation[float | None]]
    nll_weight: NotRequired[SkipValidation[float]]
    sft_steps: NotRequired[SkipValidation[int | None]]
    sft_learning_rate: NotRequired[SkipValidation[float | None]]
    dtype: str | None


class TrainingSetup(TypedDict):
    """Everything that decides the outcome of a run."""

    model: ModelInfo
    """The model that training began from."""
    items: TrainingDataInfo
    settings: TrainSettings


class CheckpointCard(TrainingSetup):
    """A checkpoint's card.json: the run that it belongs to, and how far that run had come."""

    format_version: int
    run: str
    """The fingerprint of the setup. A run resumes only from checkpoints with the same one."""
    step: int
    seconds: NotRequired[float]
    curve: list[CurvePoint]


class TrainingData(TrainingSetup):
    """The keys of a training run's results.json."""

    curve: list[CurvePoint]
    seconds: NotRequired[float | None]
    checkpoints: list[str]
    """The checkpoint folders, under the paths that they had when the run ended."""
