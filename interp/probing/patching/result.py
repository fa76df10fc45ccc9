"""`Patching`, the result of `patch`."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.engine.schema import FittedModelInfo, ModelInfo
from interp.errors import check_choices
from interp.probing.patching.report.figures import by_layer
from interp.probing.patching.report.page import build_report
from interp.probing.patching.swaps import HEADS, STREAM
from interp.probing.schema import PatchEffects, PatchingData, PatchSettings, ProxyCheck
from interp.reports import Report, Result
from interp.statistics.schema import IntervalLists
from interp.tasks.schema import ItemsInfo


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Patching(Result):
    """The effects of activation patching on the log-odds of a call against a decline.

    Attributes:
        model: The model that was patched.
        base: The checkpoint before training, if it was a source of activations.
        items: The items that the prompts came from.
        settings: The number of tokens patched, the token limit, the system prompt and the seed.
        judge: The name of the judge that labelled the replies.
        proxy: The tokens whose log-odds were measured, and how well those predict real calls.
        experiments: The effects in each of "training", "twin" and "no tools" that was run.
    """

    kind: ClassVar[str] = "probing.patching"
    _schema: ClassVar[type] = PatchingData

    model: FittedModelInfo
    base: ModelInfo | None
    items: ItemsInfo
    settings: PatchSettings
    judge: str
    proxy: ProxyCheck
    experiments: dict[str, PatchEffects]

    def to_frame(self) -> pd.DataFrame:
        """List every effect in a table.

        Returns:
            A row for each experiment, method, site, layer and head, with the change in log-odds
            as `value`, `low` and `high`. The method is "exact", "direction" or "attribution".

        Example:
            ```python
            result.to_frame().query("experiment == 'twin' and method == 'exact'")
            ```
        """
        rows: list[tuple[object, ...]] = []
        for name, effects in self.experiments.items():
            for method, curve in (
                ("exact", effects["stream"]),
                ("direction", effects["direction"]),
            ):
                for layer, numbers in enumerate(_estimates(curve)):
                    rows.append((name, method, STREAM, layer, None, *numbers))
            for top in effects["top"]:
                numbers = top["exact"]["value"], top["exact"]["low"], top["exact"]["high"]
                rows.append((name, "exact", top["site"], top["layer"], top["head"], *numbers))
            for cell in effects["attribution"]:
                for head, numbers in enumerate(_estimates(cell)):
                    place = (cell["site"], cell["layer"], head if cell["site"] == HEADS else None)
                    rows.append((name, "attribution", *place, *numbers))
        columns = ["experiment", "method", "site", "layer", "head", "value", "low", "high"]
        return pd.DataFrame(rows, columns=columns).astype({"head": "Int64"})

    def plot(self, experiment: str | None = None) -> go.Figure:
        """Draw the effect by layer of patching the residual stream, whole and along one direction.

        Args:
            experiment: "training", "twin" or "no tools". The default is the first that was run.

        Returns:
            A Plotly figure. For the tool experiments, it also shows random directions.

        Raises:
            InterpError: If the result does not have that experiment.

        Example:
            ```python
            result.plot("twin").show()
            ```
        """
        (name,) = check_choices(
            "experiment", experiment or list(self.experiments)[:1], self.experiments
        )
        return by_layer(self.model["name"], name, self.experiments[name])

    def _report(self) -> Report:
        return build_report(self)


def _estimates(curve: IntervalLists) -> list[tuple[float | None, float | None, float | None]]:
    return list(zip(curve["value"], curve["low"], curve["high"], strict=True))
