"""What `probe` returns."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd
import plotly.graph_objects as go
from torch import Tensor

from interp.errors import InterpError
from interp.probing.linear_probe import Probe, load_probe
from interp.probing.report.figures import by_layer
from interp.probing.report.page import build_report
from interp.reports import Report, Result, new_figure
from interp.storage.tensor_files import read_tensor_file, write_tensor_file

_FIELDS = (
    "model",
    "base",
    "items",
    "settings",
    "judge",
    "targets",
    "knowing",
    "transfer",
    "geometry",
)
_DIRECTIONS = "directions.safetensors"


def probe_name(target: str, position: str) -> str:
    return target if position == "last" else f"{target}.{position}"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Probing(Result):
    kind: ClassVar[str] = "probing"

    model: dict[str, Any]
    base: dict[str, Any] | None = None
    items: dict[str, Any]
    settings: dict[str, Any]
    judge: str
    targets: dict[str, Any]
    knowing: dict[str, Any] = field(default_factory=dict)
    transfer: dict[str, Any] = field(default_factory=dict)
    geometry: dict[str, Any] = field(default_factory=dict)
    probes: dict[str, Probe] = field(default_factory=dict)
    """By target at the prompt's last token, and by "TARGET.POSITION" elsewhere."""
    directions: dict[str, Tensor] = field(default_factory=dict)
    """[d_model] by name, at the site and layer that `geometry` gives."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each target, position, site, contrast, measure and layer."""
        rows = [
            (target, position, site, contrast, measure, layer, *numbers)
            for target, own in self.targets.items()
            for position, found in own["positions"].items()
            for site, contrasts in found["layers"].items()
            for contrast, measures in contrasts.items()
            for measure, band in measures.items()
            for layer, numbers in enumerate(zip(*band.values(), strict=True))
        ]
        labels = ["target", "position", "site", "contrast", "measure", "layer"]
        return pd.DataFrame(rows, columns=[*labels, "value", "low", "high"])

    def plot(
        self, target: str | None = None, position: str | None = None, site: str | None = None
    ) -> go.Figure:
        """AUROC by layer within each contrast, by default for the first target that has a score."""
        scored = {name: own["positions"] for name, own in self.targets.items() if own["positions"]}
        if not scored and target is None:
            return new_figure("Layer", "AUROC")
        try:
            positions = scored[target or next(iter(scored))]
            return by_layer(positions[position or next(iter(positions))], site)
        except KeyError as error:
            raise InterpError(
                f"This result has no scores for {error}. `to_frame()` lists what it has."
            ) from error

    def made_by(self, command: str) -> Self:
        """With the command that refits them in the probes' cards."""
        cards = {name: {**own.card, "command": command} for name, own in self.probes.items()}
        return replace(self, probes={k: replace(v, card=cards[k]) for k, v in self.probes.items()})

    def _report(self) -> Report:
        return build_report(self._payload())

    def _payload(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}

    def _write_files(self, folder: Path) -> None:
        for name, probe in self.probes.items():
            probe.save(folder / "probes" / f"{name}.safetensors")
        if self.directions:
            card = {"model": self.model, **{key: self.geometry[key] for key in ("site", "layer")}}
            path = folder / _DIRECTIONS
            write_tensor_file(path, "set of directions", card, self.directions, overwrite=False)

    @classmethod
    def _restore(cls, data: dict[str, Any], folder: Path) -> "Probing":
        probes = {
            path.stem: load_probe(path) for path in sorted(folder.glob("probes/*.safetensors"))
        }
        directions = load_directions(folder) if (folder / _DIRECTIONS).exists() else {}
        return cls(probes=probes, directions=directions, **{name: data[name] for name in _FIELDS})


def load_directions(run: Path) -> dict[str, Tensor]:
    path = run / _DIRECTIONS if run.is_dir() else run
    return read_tensor_file(path, "set of directions", lambda _, tensors: tensors)
