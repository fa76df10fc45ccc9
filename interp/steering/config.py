"""The arguments of `steer`, once they are checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from torch import Tensor

from interp.engine import Model
from interp.evaluation.config import EvalConfig
from interp.tasks import Item
from interp.tasks.validation import describe_items
from interp.verdicts import ProseJudge


@dataclass(frozen=True, kw_only=True)
class SteerConfig:
    items: Sequence[Item]
    settings: EvalConfig
    judge: ProseJudge
    budget: float
    gated: bool
    where: str
    forms: set[str]
    rivals: bool
    transfer: Mapping[str, Sequence[Item]]
    directions: Mapping[str, Tensor]
    load_base: Callable[[], Model] | None

    def card(self, model: Mapping[str, Any]) -> dict[str, Any]:
        """The part of a result's card that says what was asked for."""
        search = {"budget": self.budget, "gated": self.gated, "where": self.where}
        return {
            "model": model,
            "items": describe_items(self.items),
            "settings": {**asdict(self.settings), **search},
            "judge": self.judge.name,
        }
