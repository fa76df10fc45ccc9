"""What decides a training run, apart from its model and items."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from interp import processes
from interp.errors import InterpError, check_choices

Recipe = Literal["sft", "grpo", "dpo", "relign", "kdpo"]


class _Defaults(NamedTuple):
    full_rate: float
    lora_rate: float
    group_size: int = 8
    temperature: float = 1.0
    beta: float | None = None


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
_LEAST = {
    "steps": 1,
    "batch_size": 1,
    "micro_batches": 1,
    "save_every": 1,
    "lora_rank": 1,
    "group_size": 2,
    "max_new_tokens": 1,
    "turns": 1,
    "seed": 0,
    "extra_distractors": 0,
    "call_penalty": 0,
    "nll_weight": 0,
    "sft_steps": 0,
}
_POSITIVE = ("learning_rate", "sft_learning_rate", "temperature", "beta")


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    recipe: Recipe
    steps: int
    batch_size: int
    micro_batches: int
    learning_rate: float
    lora_rank: int | None
    think: bool | None
    save_every: int
    seed: int
    extra_distractors: int
    indecisive: bool
    group_size: int
    temperature: float
    max_new_tokens: int
    turns: int
    call_penalty: float
    beta: float | None
    nll_weight: float
    sft_steps: int | None
    sft_learning_rate: float | None

    @classmethod
    def with_defaults(cls, recipe: Recipe, **given: Any) -> Self:
        """Where a setting is None, the recipe's own default is used."""
        check_choices("recipe", [recipe], _DEFAULTS)
        usual, lora = _DEFAULTS[recipe], given["lora_rank"] is not None
        defaults: dict[str, Any] = {
            "learning_rate": usual.lora_rate if lora else usual.full_rate,
            "group_size": usual.group_size,
            "temperature": usual.temperature,
            "beta": usual.beta,
        }
        if recipe == "relign":
            given["indecisive"], defaults["sft_steps"] = True, given["steps"]
        return cls(recipe=recipe, **given | {k: v for k, v in defaults.items() if given[k] is None})

    def __post_init__(self) -> None:
        for name, recipes in _ONLY_FOR.items():
            if getattr(self, name) and self.recipe not in recipes:
                raise InterpError(f"{name} is for {' or '.join(recipes)}. Leave it out.")
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and not value >= least:
                raise InterpError(f"{name} is {value}. Use {least} or more.")
        for name in _POSITIVE:
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InterpError(f"{name} is {value}. Use a value above 0.")
        divisors = {"micro_batches times the processes": self.micro_batches * processes.count()}
        if self.recipe == "grpo":
            divisors["group_size"] = self.group_size
        for name, divisor in divisors.items():
            if self.batch_size % divisor:
                raise InterpError(
                    f"batch_size is {self.batch_size}. Make it a multiple of {name}, {divisor}."
                )
