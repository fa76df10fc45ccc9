"""`Divergence`, the result of `diverge`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from interp.divergence.report.figures import by_layer
from interp.divergence.report.page import build_report
from interp.divergence.schema import (
    CheckpointDivergence,
    CheckpointInfo,
    DivergenceData,
    DivergenceSettings,
    InputsInfo,
    MeasureByLayer,
)
from interp.divergence.view import CheckpointView
from interp.errors import InterpError
from interp.reports import Report, Result
from interp.storage import to_json_text
from interp.storage.shards import serialise

_DIRECTIONS = "directions.safetensors"
# A probing run has a file of the same name. The "interp" header, which probes and steering files
# have too, tells a reader which kind this one is.
_DIRECTIONS_METADATA = {
    "format_version": "1",
    "interp": to_json_text({"format_version": 1, "kind": "set of divergence shifts", "card": {}}),
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Divergence(Result):
    """How one or more trained checkpoints differ from their base model, layer by layer.

    Attributes:
        base: The model that every checkpoint was compared with.
        inputs: The prompts that the models read.
        settings: The position at which they were compared, the token limit and the seed.
        checkpoints: The measures of each trained checkpoint, in the order given.
        directions: The three leading directions of the change in activations, with shape
            [layer, 3, d_model], under the key "CHECKPOINT INDEX/SITE/INPUTS".
    """

    kind: ClassVar[str] = "divergence"
    _schema: ClassVar[type] = DivergenceData

    base: CheckpointInfo
    inputs: InputsInfo
    settings: DivergenceSettings
    checkpoints: list[CheckpointDivergence]
    directions: dict[str, Tensor] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        """List every measurement in a table.

        Returns:
            A row for each checkpoint, site, input set, measure and layer, with `value` and the
            ends of its 95% interval, `low` and `high`. The gaps between sets have rows too.

        Example:
            ```python
            result.to_frame().query("measure == 'cka' and inputs == 'tool'")
            ```
        """
        rows = [
            (checkpoint["model"]["name"], checkpoint["model"]["step"], site, inputs, measure, *row)
            for checkpoint in self.checkpoints
            for site, sets in checkpoint["layers"].items()
            for inputs, measures in sets.items()
            for measure, curve in measures.items()
            for row in _layer_rows(curve)
        ]
        labels = ["checkpoint", "step", "site", "inputs", "measure", "layer"]
        numbers = dict.fromkeys(("value", "low", "high"), float)
        return pd.DataFrame(rows, columns=[*labels, *numbers]).astype(numbers)

    def plot(self, measure: str = "cka", site: str | None = None) -> go.Figure:
        """Draw one measure by layer for the last checkpoint, on tool and reference prompts.

        Args:
            measure: "cka", "cka_plain", "procrustes", "cosine", "relative_shift",
                "leading_share" or "lens_kl".
            site: The site to draw. The default is "resid_post", if that was measured.

        Returns:
            A Plotly figure with a line and its 95% interval for each input set.

        Raises:
            InterpError: If the result does not have that measure at that site.

        Example:
            ```python
            result.plot("relative_shift", site="mlp_out").show()
            ```
        """
        view = CheckpointView(self.checkpoints[-1], self.inputs, site)
        if view.by_layer(view.main_sets[0], measure) is None:
            raise InterpError(
                f"This result has no {measure!r} at {view.site!r}. `to_frame()` lists what it has."
            )
        return by_layer(self.base["name"], view, measure, view.main_sets)

    def _report(self) -> Report:
        return build_report(self.base, self.checkpoints, self.inputs, self.settings)

    def _write_files(self, folder: Path) -> None:
        if self.directions:
            tensors = {name: values.contiguous() for name, values in self.directions.items()}
            (folder / _DIRECTIONS).write_bytes(serialise(tensors, _DIRECTIONS_METADATA))

    @classmethod
    def _read_files(cls, folder: Path) -> dict[str, Any]:
        path = folder / _DIRECTIONS
        try:
            directions = load(path.read_bytes()) if path.exists() else {}
        except SafetensorError as error:
            raise InterpError(f"{path} is damaged. Remove it, or run its command again.") from error
        return {"directions": directions}


def _layer_rows(
    curve: MeasureByLayer,
) -> list[tuple[int, float | None, float | None, float | None]]:
    blank: list[float | None] = [None] * len(curve["value"])
    low, high = curve.get("low", blank), curve.get("high", blank)
    return list(zip(range(len(blank)), curve["value"], low, high, strict=True))
