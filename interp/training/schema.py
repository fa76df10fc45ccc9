"""What a training run stores: its results.json, and the card.json of each checkpoint."""

from typing import Literal, NotRequired

from pydantic import SkipValidation
from typing_extensions import TypedDict

from interp.engine.schema import ModelInfo

Recipe = Literal["sft", "grpo", "dpo", "relign", "kdpo"]
DirectionEdit = Literal["add", "project"]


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
    kl: NotRequired[float | None]
    """The mean KL divergence of a token from the starting model, if grpo has a `kl_weight`."""
    margin: NotRequired[float | None]
    """DPO's reward for the better reply less that for the worse. Preference recipes have it."""
    preferred: NotRequired[float | None]
    """The share of pairs whose margin is positive."""


class Check(TypedDict):
    """How the model behaved at one checkpoint, or at step 0 before it was trained.

    The keys after `endless` need items that should be called on and items that should not.
    """

    step: int
    endless: float
    """The share of replies that reach the token limit or keep calling."""
    calls_when_right: NotRequired[float]
    """The share of replies that call, on the items that need a call."""
    calls_when_wrong: NotRequired[float]
    """The share of replies that call, on the items that should be declined or asked about."""
    discrimination: NotRequired[float]
    """How well the model tells those two kinds of item apart, as d'. Chance is 0."""
    bias: NotRequired[float]
    """How willing the model is to call on both kinds, in the same units. Even odds are 0."""
    probe_auroc: NotRequired[float]
    """How well a probe that was fitted on the starting model tells the two kinds apart."""


class TrainingDataInfo(TypedDict):
    """What a run was trained on, with a fingerprint that tells whether two runs had the same."""

    conditions: dict[str, int]
    """The number of training examples in each condition."""
    groups: int
    fingerprint: str
    twins: NotRequired[str]
    """The fingerprint of the items that the direction was fitted on, if one was applied."""


class TrainSettings(TypedDict):
    """The arguments of `train`, with the recipe's defaults filled in.

    An argument is stored as it was given, such as think=1 or save_every=50.0. The keys marked
    `SkipValidation` may therefore hold another type. The keys from `reward` to `balance_pairs` are
    stored only where the run uses them.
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
    reward: NotRequired[str]
    kl_weight: NotRequired[SkipValidation[float]]
    direction: NotRequired[DirectionEdit]
    direction_layer: NotRequired[SkipValidation[int]]
    direction_strength: NotRequired[SkipValidation[float]]
    balance_pairs: NotRequired[SkipValidation[bool]]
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
    checks: NotRequired[list[Check]]


class TrainingData(TrainingSetup):
    """The keys of a training run's results.json."""

    curve: list[CurvePoint]
    seconds: NotRequired[float | None]
    checkpoints: list[str]
    """The checkpoint folders, under the paths that they had when the run ended."""
    checks: NotRequired[list[Check]]
    collapse: NotRequired[str]
    stopped: NotRequired[bool]
