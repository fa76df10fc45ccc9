"""What `patch` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.errors import check_choices
from interp.probing.patching.report.page import build_report, by_layer
from interp.probing.patching.swaps import HEADS, STREAM
from interp.reports import Report, Result

_FIELDS = ("model", "base", "items", "settings", "judge", "proxy", "experiments")
_BAND = ("value", "low", "high")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Patching(Result):
    kind: ClassVar[str] = "probing.patching"

    model: dict[str, Any]
    base: dict[str, Any] | None
    items: dict[str, Any]
    settings: dict[str, Any]
    judge: str
    proxy: dict[str, Any]
    experiments: dict[str, Any]

    def to_frame(self) -> pd.DataFrame:
        """Changes in log-odds: a row for each experiment, method, site, layer and head."""
        rows = []
        for name, own in self.experiments.items():
            for method, key in (("exact", "stream"), ("direction", "direction")):
                bands = zip(*(own[key][part] for part in _BAND), strict=True)
                rows += [(name, method, STREAM, at, None, *band) for at, band in enumerate(bands)]
            for top in own["top"]:
                band = tuple(top["exact"][part] for part in _BAND)
                rows.append((name, "exact", top["site"], top["layer"], top["head"], *band))
            for cell in own["attribution"]:
                for head, band in enumerate(zip(*(cell[part] for part in _BAND), strict=True)):
                    place = (cell["site"], cell["layer"], head if cell["site"] == HEADS else None)
                    rows.append((name, "attribution", *place, *band))
        columns = ["experiment", "method", "site", "layer", "head", *_BAND]
        return pd.DataFrame(rows, columns=columns).astype({"head": "Int64"})

    def plot(self, experiment: str | None = None) -> go.Figure:
        """The effect by layer of the whole stream, of one direction, and of random ones."""
        (name,) = check_choices(
            "experiment", experiment or list(self.experiments)[:1], self.experiments
        )
        return by_layer(name, self.experiments[name])

    def _report(self) -> Report:
        return build_report(self._payload())

    def _payload(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}

    @classmethod
    def _restore(cls, data: dict[str, Any], folder: Path) -> "Patching":
        return cls(**{name: data[name] for name in _FIELDS})
