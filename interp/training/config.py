"""The settings of a training run: their ranges, and each recipe's defaults."""

from dataclasses import replace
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
from interp.training.schema import Recipe

_Count = Annotated[int, Field(ge=1)]
_CountOrZero = Annotated[int, Field(ge=0)]
_Positive = Annotated[float, Field(gt=0)]
_Weight = Annotated[float, Field(ge=0)]


class _Defaults(NamedTuple):
    full_rate: float
    lora_rate: float
    group_size: int = 8
    temperature: float = 1.0
    beta: float | None = None

    def learning_rate(self, lora_rank: int | None) -> float:
        return self.full_rate if lora_rank is None else self.lora_rate


_DEFAULTS = {
    "sft": _Defaults(2e-5, 3e-4),
    "grpo": _Defaults(2e-6, 5e-5),
    "dpo": _Defaults(1e-6, 2e-5, beta=0.1),
    "relign": _Defaults(1e-6, 2e-5, group_size=10, temperature=0.7, beta=0.1),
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
        }
        if recipe == "relign":
            given["indecisive"], defaults["sft_steps"] = True, given["steps"]
        return cls(recipe=recipe, **given | {k: v for k, v in defaults.items() if given[k] is None})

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
