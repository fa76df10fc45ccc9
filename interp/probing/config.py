"""`ProbeConfig`, the checked options of one call to `probe`."""

from collections.abc import Sequence
from dataclasses import dataclass

from interp.engine.hooks import Site
from interp.engine.prompts import Position
from interp.errors import check_choices
from interp.evaluation.config import EvalConfig
from interp.probing.schema import ProbeSettings
from interp.probing.solvers import METHODS, Method

POSITIONS: tuple[Position, ...] = ("last", "reasoning_end", "first_answer")


@dataclass(frozen=True, kw_only=True)
class ProbeConfig:
    """How the model is asked, where its activations are read, and which probe is fitted."""

    evaluation: EvalConfig
    method: Method = "logistic"
    sites: Sequence[Site] | None = None
    """None stands for every site that the model has."""
    positions: Sequence[Position] | None = None
    """None stands for every position that applies to the model and the targets."""

    def __post_init__(self) -> None:
        check_choices("method", [self.method], METHODS)
        if self.positions is not None:
            positions = check_choices("position", self.positions, POSITIONS)
            object.__setattr__(self, "positions", tuple(positions))

    def to_json(self) -> ProbeSettings:
        """The `settings` of a result. Sites and positions are recorded with the scores."""
        return {**self.evaluation.to_json(), "method": self.method}
