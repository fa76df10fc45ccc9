"""What `diverge` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from interp.divergence.report.figures import by_layer
from interp.divergence.report.page import build_report
from interp.divergence.view import View
from interp.errors import InterpError
from interp.reports import Report, Result

_DIRECTIONS = "directions.safetensors"
_FIELDS = ("base", "inputs", "settings", "checkpoints")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Divergence(Result):
    kind: ClassVar[str] = "divergence"

    base: dict[str, Any]
    inputs: dict[str, Any]
    settings: dict[str, Any]
    checkpoints: list[dict[str, Any]]
    directions: dict[str, Tensor] = field(default_factory=dict)
    """The shift's leading directions, [layer, 3, d_model], by "CHECKPOINT INDEX/SITE/INPUTS"."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each checkpoint, site, input set (or gap between two), measure and layer."""
        rows = [
            (checkpoint["model"]["name"], checkpoint["model"]["step"], site, inputs, measure, *row)
            for checkpoint in self.checkpoints
            for site, sets in checkpoint["layers"].items()
            for inputs, measures in sets.items()
            for measure, band in measures.items()
            for row in _by_layer(band)
        ]
        labels = ["checkpoint", "step", "site", "inputs", "measure", "layer"]
        numbers = dict.fromkeys(("value", "low", "high"), float)
        return pd.DataFrame(rows, columns=[*labels, *numbers]).astype(numbers)

    def plot(self, measure: str = "cka", site: str | None = None) -> go.Figure:
        """One measure by layer for the last checkpoint, tool inputs beside the references."""
        view = View(self.checkpoints[-1], self.inputs, site)
        if view.band(view.main_sets[0], measure) is None:
            raise InterpError(
                f"This result has no {measure!r} at {view.site!r}. `to_frame()` lists what it has."
            )
        return by_layer(view, measure, view.main_sets)

    def _report(self) -> Report:
        return build_report(self.base, self.checkpoints, self.inputs, self.settings)

    def _payload(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}

    def _write_files(self, folder: Path) -> None:
        if self.directions:
            tensors = {name: values.contiguous() for name, values in self.directions.items()}
            (folder / _DIRECTIONS).write_bytes(save(tensors, metadata={"format_version": "1"}))

    @classmethod
    def _restore(cls, data: dict[str, Any], folder: Path) -> "Divergence":
        path = folder / _DIRECTIONS
        try:
            directions = load(path.read_bytes()) if path.exists() else {}
        except SafetensorError as error:
            raise InterpError(f"{path} is damaged. Remove it, or run its command again.") from error
        return cls(directions=directions, **{name: data[name] for name in _FIELDS})


def _by_layer(band: dict[str, list[Any]]) -> list[tuple[Any, ...]]:
    blank = [None] * len(band["value"])
    parts = (band.get(part, blank) for part in ("value", "low", "high"))
    return list(zip(range(len(blank)), *parts, strict=True))
