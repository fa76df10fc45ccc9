"""The arguments of `steer`, gathered in one frozen object that is passed down."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from interp.engine import Model
from interp.engine.schema import FittedModelInfo
from interp.errors import InterpError
from interp.evaluation.config import EvalConfig
from interp.steering.schema import SearchRecord, UnscoredCard, Where
from interp.tasks import Item
from interp.tasks.validation import describe_items
from interp.verdicts import ProseJudge


@dataclass(frozen=True, kw_only=True)
class SteerConfig:
    """Everything that `steer` was asked for, apart from the model. `steer` explains each field."""

    items: Sequence[Item]
    eval_config: EvalConfig
    """How replies are generated: the token limit, the system prompt and the seed."""
    judge: ProseJudge
    budget: float
    gated: bool
    where: Where
    forms: set[str]
    """The forms of the intervention that `formats` needs, such as "control vector"."""
    rivals: bool
    transfer: Mapping[str, Sequence[Item]]
    directions: Mapping[str, Tensor]
    load_base: Callable[[], Model] | None
    """A function that loads the checkpoint before training, if one was given."""

    @property
    def seed(self) -> int:
        return self.eval_config.seed

    @property
    def signed_directions(self) -> dict[str, Tensor]:
        """The user's directions and their opposites, since either sign may be the useful one."""
        given = {name: vector.detach().float().cpu() for name, vector in self.directions.items()}
        return given | {f"minus {name}": -vector for name, vector in given.items()}

    def check_directions(self, d_model: int) -> None:
        for name, direction in self.directions.items():
            if direction.shape != (d_model,) or not (
                direction.isfinite().all() and direction.any()
            ):
                raise InterpError(
                    f"The direction {name!r} must be finite, not 0, and of shape ({d_model},)."
                )

    def new_card(
        self, model_info: FittedModelInfo, search: dict[str, SearchRecord]
    ) -> UnscoredCard:
        """Begin the card of a result. It has no parts yet."""
        return {
            "model": model_info,
            "items": describe_items(self.items),
            "settings": {
                **self.eval_config.to_json(),
                "budget": self.budget,
                "gated": self.gated,
                "where": self.where,
            },
            "judge": self.judge.name,
            "search": search,
            "parts": [],
        }
