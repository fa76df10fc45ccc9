"""The settings of a training run: their ranges, and each recipe's defaults."""

from dataclasses import asdict, replace
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic.dataclasses import dataclass

from interp import processes
from interp.errors import InterpError, check_choices
from interp.training.schema import DirectionEdit, Recipe

_Count = Annotated[int, Field(ge=1)]
_CountOrZero = Annotated[int, Field(ge=0)]
_Positive = Annotated[float, Field(gt=0)]
_Weight = Annotated[float, Field(ge=0)]


class _LeftOut(float):
    """A default that can be told from the same number given by the caller."""


LEFT_OUT: float = _LeftOut(0.0)
"""The default of `nll_weight`, which stands for the recipe's own. A 0 that is given means none."""


class _Defaults(NamedTuple):
    full_rate: float
    lora_rate: float
    group_size: int = 8
    temperature: float = 1.0
    beta: float | None = None
    nll_weight: float = 0.0

    def learning_rate(self, lora_rank: int | None) -> float:
        return self.full_rate if lora_rank is None else self.lora_rate


_DEFAULTS = {
    "sft": _Defaults(2e-5, 3e-4),
    "grpo": _Defaults(2e-6, 5e-5),
    "dpo": _Defaults(1e-6, 2e-5, beta=0.1, nll_weight=4.0),
    "relign": _Defaults(1e-6, 2e-5, group_size=10, temperature=0.7, beta=0.1, nll_weight=4.0),
    "kdpo": _Defaults(1e-6, 2e-5, temperature=0.7, beta=0.05),
}
_ONLY_FOR = {
    "extra_distractors": ("sft", "relign"),
    "indecisive": ("sft", "relign"),
    "call_penalty": ("grpo",),
    "beta": ("dpo", "relign", "kdpo"),
    "nll_weight": ("dpo", "relign", "kdpo"),
    "sft_steps": ("relign",),
    "sft_learning_rate": ("relign",),
    "kl_weight": ("grpo",),
    "balance_pairs": ("relign",),
}
# These are not stored while they have these values, so a run without them keeps its fingerprint.
_UNUSED = {
    "reward": "outcome",
    "kl_weight": 0,
    "direction": None,
    "direction_layer": None,
    "direction_strength": 1,
    "balance_pairs": False,
}
# These settings may be None, except in the recipes that are listed.
_NEEDED_BY = {
    "extra_distractors": ("sft",),
    "indecisive": (),
    "max_new_tokens": ("grpo", "dpo", "relign", "kdpo"),
    "turns": ("grpo", "kdpo"),
    "call_penalty": ("grpo",),
    "nll_weight": ("dpo", "relign", "kdpo"),
}


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Everything that decides a training run, apart from its model and items.

    Each field is the argument of `train` with the same name. The fields are hashed into the
    fingerprint by which a run resumes, so they cannot be renamed.
    """

    recipe: Recipe
    steps: _Count
    batch_size: _Count
    micro_batches: _Count
    learning_rate: _Positive
    lora_rank: _Count | None
    think: bool | None
    save_every: Annotated[float, Field(ge=1)]
    seed: _CountOrZero
    extra_distractors: _CountOrZero
    indecisive: bool
    group_size: Annotated[int, Field(ge=2)]
    temperature: _Positive
    max_new_tokens: _Count
    turns: _Count
    call_penalty: _Weight
    beta: _Positive | None
    nll_weight: _Weight
    sft_steps: _CountOrZero | None
    sft_learning_rate: _Positive | None
    reward: str
    """The reward's name, which for a function includes a hash of its source."""
    kl_weight: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    direction: DirectionEdit | None
    direction_layer: _CountOrZero | None
    direction_strength: Annotated[float, Field(allow_inf_nan=False)]
    balance_pairs: bool

    @classmethod
    def with_defaults(cls, recipe: Recipe, **given: Any) -> Self:
        """Build a config in which the recipe's defaults replace the settings given as None."""
        check_choices("recipe", [recipe], _DEFAULTS)
        usual = _DEFAULTS[recipe]
        defaults: dict[str, Any] = {
            "learning_rate": usual.learning_rate(given["lora_rank"]),
            "group_size": usual.group_size,
            "temperature": usual.temperature,
            "beta": usual.beta,
            "balance_pairs": recipe == "relign",
        }
        if given["nll_weight"] is LEFT_OUT:
            given["nll_weight"] = usual.nll_weight
        if recipe == "relign":
            given["indecisive"], defaults["sft_steps"] = True, given["steps"]
        return cls(recipe=recipe, **given | {k: v for k, v in defaults.items() if given[k] is None})

    def stored(self) -> dict[str, Any]:
        """The settings as a run stores them and hashes them."""
        settings = asdict(self).items()
        return {k: v for k, v in settings if k not in _UNUSED or v != _UNUSED[k]}

    @property
    def samples_think(self) -> bool | None:
        """Whether sampled replies begin with reasoning. None leaves it to the chat template."""
        if self.recipe == "grpo" and self.reward == "outcome":
            return self.think is not False
        return self.think

    @property
    def stops_on_collapse(self) -> bool:
        """Whether a collapse stops the run by default.

        It does not stop sft or the papers' own recipes, which are run in order to study it.
        """
        return self.reward != "outcome" or bool(self.nll_weight)

    def sft_stage(self, group_size: int | None, temperature: float | None) -> Self | None:
        """The config of the supervised stage that Relign begins with, or None if there is none.

        `group_size` and `temperature` are what the user gave. The stage samples nothing, but they
        enter its fingerprint, with the defaults of sft and not those of relign.
        """
        if not self.sft_steps:
            return None
        usual = _DEFAULTS["sft"]
        return replace(
            self,
            recipe="sft",
            steps=self.sft_steps,
            learning_rate=self.sft_learning_rate or usual.learning_rate(self.lora_rank),
            group_size=group_size or usual.group_size,
            temperature=temperature or usual.temperature,
            beta=None,
            nll_weight=0.0,
            sft_steps=0,
            sft_learning_rate=None,
            balance_pairs=False,
        )

    @field_validator("*", mode="wrap")
    @classmethod
    def _check_and_keep(
        cls, value: Any, check: ValidatorFunctionWrapHandler, field: ValidationInfo
    ) -> Any:
        """Keep the value as given: pydantic's 1.0 in place of 1 would change the fingerprint."""
        needed_by = _NEEDED_BY.get(str(field.field_name))
        if value is None and needed_by is not None and field.data["recipe"] not in needed_by:
            return None
        try:
            converted = check(value)
        except ValidationError as error:
            raise InterpError(f"{field.field_name} is {value}. {_advice(error)}") from error
        if isinstance(value, str) and converted != value:
            raise InterpError(f"{field.field_name} is the text {value!r}. Use {converted}.")
        return value

    def __post_init__(self) -> None:
        for name, recipes in _ONLY_FOR.items():
            if getattr(self, name) and self.recipe not in recipes:
                raise InterpError(f"{name} is for {' or '.join(recipes)}. Leave it out.")
        if self.reward != "outcome" and self.recipe != "grpo":
            raise InterpError("reward is for grpo. Leave it out.")
        if self.direction_strength != 1 and not self.direction:
            raise InterpError("direction_strength needs a direction. Give add or project.")
        divisors = {"micro_batches times the processes": self.micro_batches * processes.count()}
        if self.recipe == "grpo":
            divisors["group_size"] = self.group_size
        for name, divisor in divisors.items():
            if self.batch_size % divisor:
                raise InterpError(
                    f"batch_size is {self.batch_size}. Make it a multiple of {name}, {divisor}."
                )


def _advice(error: ValidationError) -> str:
    failure = error.errors()[0]
    bounds = failure.get("ctx", {})
    if "ge" in bounds:
        return f"Use {bounds['ge']:g} or more."
    if "gt" in bounds:
        return f"Use a value above {bounds['gt']:g}."
    return f"{failure['msg']}."
