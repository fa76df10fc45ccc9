"""Looking up one checkpoint's numbers at one site."""

from dataclasses import dataclass
from typing import Any

from interp.divergence.sampling import TOOL


@dataclass(frozen=True)
class View:
    checkpoint: dict[str, Any]
    inputs: dict[str, Any]
    chosen_site: str | None = None

    @property
    def site(self) -> str:
        """By default the last site measured, which is the block's output if that is among them."""
        sites = list(self.checkpoint["layers"])
        return self.chosen_site or ("resid_post" if "resid_post" in sites else sites[-1])

    @property
    def name(self) -> str:
        return str(self.checkpoint["model"]["name"])

    @property
    def references(self) -> list[str]:
        return list(self.inputs["references"])

    @property
    def main_sets(self) -> list[str]:
        return [TOOL, *self.references]

    def band(self, inputs: str, measure: str) -> dict[str, list[Any]] | None:
        """Lists by layer of `value`, `low` and `high`, or None if the measure does not apply."""
        return self.checkpoint["layers"].get(self.site, {}).get(inputs, {}).get(measure)

    def mean(self, inputs: str, measure: str) -> dict[str, Any] | None:
        return self.checkpoint["mean_over_layers"][self.site].get(inputs, {}).get(measure)
