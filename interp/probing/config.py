"""`ProbeConfig`, the checked options of one call to `probe`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from interp.engine.hooks import Site
from interp.engine.hooks.architecture import SITES
from interp.errors import InterpError, check_choices
from interp.evaluation.config import EvalConfig
from interp.probing.positions import ProbePosition, checked_positions
from interp.probing.schema import ProbeSettings
from interp.probing.solvers import METHODS, Method


def checked_sites(given: Sequence[Site]) -> list[Site]:
    """Return the sites without repeats. Each must hold one vector of the model's width."""
    sites: list[Any] = [given] if isinstance(given, str) else list(dict.fromkeys(given))
    for site in sites:
        if site not in SITES:
            raise InterpError(
                f"The site {site!r} does not exist, or is not one vector of the model's width. "
                f"Use {', '.join(SITES)}."
            )
    return sites


@dataclass(frozen=True, kw_only=True)
class ProbeConfig:
    """How the model is asked, where its activations are read, and which probe is fitted."""

    evaluation: EvalConfig
    method: Method = "logistic"
    sites: Sequence[Site] | None = None
    """None stands for every site that the model has."""
    positions: Sequence[ProbePosition] | None = None
    """None stands for every position that applies to the model and the targets."""

    def __post_init__(self) -> None:
        check_choices("method", [self.method], METHODS)
        if self.positions is not None:
            object.__setattr__(self, "positions", tuple(checked_positions(self.positions)))
        if self.sites is not None:
            object.__setattr__(self, "sites", tuple(checked_sites(self.sites)))

    def to_json(self) -> ProbeSettings:
        """The `settings` of a result. Sites and positions are recorded with the scores."""
        return {**self.evaluation.to_json(), "method": self.method}
