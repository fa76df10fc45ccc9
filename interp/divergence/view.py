"""Looking up one checkpoint's numbers at one site."""

from dataclasses import dataclass

from interp.divergence.sampling import TOOL
from interp.divergence.schema import CheckpointDivergence, InputsInfo, MeasureByLayer, MeasureValue


@dataclass(frozen=True)
class CheckpointView:
    """One checkpoint's entry in a result, narrowed to one site."""

    checkpoint: CheckpointDivergence
    inputs: InputsInfo
    chosen_site: str | None = None

    @property
    def site(self) -> str:
        """The chosen site. The default is "resid_post", or failing that the last site measured."""
        sites = list(self.checkpoint["layers"])
        return self.chosen_site or ("resid_post" if "resid_post" in sites else sites[-1])

    @property
    def name(self) -> str:
        return self.checkpoint["model"]["name"]

    @property
    def references(self) -> list[str]:
        return list(self.inputs["references"])

    @property
    def main_sets(self) -> list[str]:
        return [TOOL, *self.references]

    def by_layer(self, inputs: str, measure: str) -> MeasureByLayer | None:
        """A measure at every layer, or None if it does not apply to these models."""
        return self.checkpoint["layers"].get(self.site, {}).get(inputs, {}).get(measure)

    def mean(self, inputs: str, measure: str) -> MeasureValue | None:
        """A measure's mean over the layers, or None if it does not apply to these models."""
        return self.checkpoint["mean_over_layers"][self.site].get(inputs, {}).get(measure)
