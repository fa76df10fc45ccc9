"""What decides a training run, apart from its model and items."""

from dataclasses import dataclass
from typing import Literal, get_args

from interp.errors import InterpError

Recipe = Literal["sft", "grpo"]

_LEARNING_RATES = {
    ("sft", False): 2e-5,
    ("sft", True): 3e-4,
    ("grpo", False): 2e-6,
    ("grpo", True): 5e-5,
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
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    recipe: Recipe
    steps: int
    batch_size: int
    micro_batches: int
    learning_rate: float | None
    lora_rank: int | None
    think: bool | None
    save_every: int
    seed: int
    extra_distractors: int
    group_size: int
    temperature: float
    max_new_tokens: int
    turns: int

    def __post_init__(self) -> None:
        if self.recipe not in get_args(Recipe):
            raise InterpError(f"There is no recipe {self.recipe!r}. Use sft or grpo.")
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise InterpError(f"{name} is {value}. Use {least} or more.")
        if not (self.rate > 0 and self.temperature > 0):
            raise InterpError("The learning rate and the temperature must be above 0.")
        divisors = {"micro_batches": self.micro_batches}
        if self.recipe == "grpo":
            divisors["group_size"] = self.group_size
        for name, divisor in divisors.items():
            if self.batch_size % divisor:
                raise InterpError(
                    f"batch_size is {self.batch_size}. Make it a multiple of {name}, {divisor}."
                )

    @property
    def rate(self) -> float:
        if self.learning_rate is not None:
            return self.learning_rate
        return _LEARNING_RATES[self.recipe, self.lora_rank is not None]
