"""The settings that say how an evaluation asks its model."""

import math
from typing import Annotated, Any

from pydantic import (
    ConfigDict,
    Field,
    SkipValidation,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic.dataclasses import dataclass
from pydantic.fields import FieldInfo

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


def _between(least: float, most: float = math.inf) -> FieldInfo:
    return Field(ge=least, le=most)


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid"))
class EvalConfig:
    """How a model is asked. Each field is the argument of `evaluate` with the same name.

    Values are checked against their ranges but never converted. They reach results.json and cache
    keys, where a temperature of 0 and one of 0.0 are different text.
    """

    think: SkipValidation[bool | None] = None
    temperature: Annotated[SkipValidation[float], _between(0, 100)] = 0.0
    seed: Annotated[SkipValidation[int], _between(0)] = 0
    samples: Annotated[SkipValidation[int], _between(1, 1000)] = 1
    max_new_tokens: Annotated[SkipValidation[int | None], _between(1)] = None
    system: SkipValidation[str | None] = None
    caution: SkipValidation[bool] = False
    turns: Annotated[SkipValidation[int], _between(1, 100)] = 1
    indecisive: SkipValidation[bool] = False
    knowledge_samples: Annotated[SkipValidation[int], _between(0, 1000)] = 0

    @field_validator("*", mode="wrap")
    @classmethod
    def _explain_range(
        cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        try:
            return None if value is None else validate(value)
        except ValidationError as error:
            name = str(info.field_name)
            lower, upper = cls.__annotations__[name].__metadata__[-1].metadata
            raise InterpError(
                f"{name} is {value}. Choose a value from {lower.ge} to {upper.le}."
            ) from error

    def __post_init__(self) -> None:
        if self.samples > 1 and self.temperature == 0:
            raise InterpError(
                "At temperature 0 every sample is the same. Set a temperature, such as 0.7."
            )

    def to_json(self) -> EvalSettings:
        return EvalSettings(**vars(self))  # type: ignore[typeddict-item]

    def token_limit(self, think: bool) -> int:
        return self.max_new_tokens or (_TOKEN_LIMIT_WHEN_THINKING if think else _TOKEN_LIMIT)

    def apply(self, item: Item) -> Item:
        """Return the item as the model will see it, with any added system text and tools."""
        if self.system:
            item = item.with_system(self.system)
        if self.caution:
            item = item.with_system(CAUTION)
        return item.with_tools(INDECISIVE_TOOLS) if self.indecisive else item
