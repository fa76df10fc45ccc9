"""The switches of an evaluation."""

import math
from dataclasses import dataclass

from interp.errors import InterpError
from interp.evaluation.schema import EvalSettings
from interp.tasks import INDECISIVE_TOOLS, Item

CAUTION = (
    "Call only the tools listed in this conversation. If the request needs a tool that is not "
    "listed, say that you do not have it. Never make up a tool, an argument or a result: when a "
    "required value is missing, ask for it."
)

_TOKEN_LIMIT = 128
_TOKEN_LIMIT_WHEN_THINKING = 1024
_RANGES = {
    "temperature": (0, 100),
    "seed": (0, math.inf),
    "samples": (1, 1000),
    "max_new_tokens": (1, math.inf),
    "turns": (1, 100),
    "knowledge_samples": (0, 1000),
}


@dataclass(frozen=True, kw_only=True)
class EvalConfig:
    think: bool | None = None
    temperature: float = 0.0
    seed: int = 0
    samples: int = 1
    max_new_tokens: int | None = None
    system: str | None = None
    caution: bool = False
    turns: int = 1
    indecisive: bool = False
    knowledge_samples: int = 0

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                raise InterpError(f"{name} is {value}. Choose a value from {least} to {most}.")
        if self.samples > 1 and self.temperature == 0:
            raise InterpError(
                "At temperature 0 every sample is the same. Set a temperature, such as 0.7."
            )

    def to_json(self) -> EvalSettings:
        return EvalSettings(**vars(self))  # type: ignore[typeddict-item]

    def token_limit(self, think: bool) -> int:
        return self.max_new_tokens or (_TOKEN_LIMIT_WHEN_THINKING if think else _TOKEN_LIMIT)

    def apply(self, item: Item) -> Item:
        """The item as the model will see it."""
        if self.system:
            item = item.with_system(self.system)
        if self.caution:
            item = item.with_system(CAUTION)
        return item.with_tools(INDECISIVE_TOOLS) if self.indecisive else item
