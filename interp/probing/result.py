"""`Probing`, the result of `probe`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self
from urllib.parse import quote, unquote

import pandas as pd
import plotly.graph_objects as go
from torch import Tensor

from interp.engine import Model
from interp.engine.model import Prompts
from interp.engine.schema import FittedModelInfo, ModelInfo
from interp.errors import InterpError
from interp.probing.classes import classes_among
from interp.probing.directions_file import DIRECTIONS_FILE, load_directions, save_directions
from interp.probing.linear_probe import Probe, load_probe
from interp.probing.positions import ProbePosition
from interp.probing.report.figures import by_layer
from interp.probing.report.page import build_report
from interp.probing.schema import (
    ClassScores,
    DirectionGeometry,
    DirectionsCard,
    KnowingScores,
    ProbeSettings,
    ProbingData,
    TargetScores,
    TransferMatrix,
)
from interp.probing.targets import class_target_name
from interp.reports import Report, Result, new_figure
from interp.reports.finishing import count_text, finish
from interp.tasks.schema import ItemsInfo


def probe_name(target: str, position: ProbePosition) -> str:
    return target if position == "last" else f"{target}.{position}"


def _file_name(name: str) -> str:
    """A probe's name, with what a class or a tool's name may bring made safe for a file."""
    return re.sub(r"[^\w.=-]", lambda match: quote(match[0], safe=""), name) + ".safetensors"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Probing(Result):
    """How well linear probes predict each target, and the best probes themselves.

    Attributes:
        model: The model that was probed.
        base: The checkpoint before training, if one was probed too.
        items: The items that the model read.
        settings: How the replies were drawn, and the kind of probe.
        judge: The name of the judge that labelled the replies.
        targets: The scores of each target.
        knowing: Whether the model represents that a tool is absent, even where it makes a call.
        transfer: How the probe for an absent tool carries over between "conditions", "data sets"
            and "checkpoints".
        geometry: The site and layer of `directions`, their cosines, and the tokens they promote.
        classes: Where the labels name several classes, how well their probes tell them apart at
            each position.
        probes: The best probe of each target. Its key is the target's name for the prompt's last
            token, and "TARGET.POSITION" for other positions.
        directions: Vectors of shape [d_model] by name, which `steer` can try.
    """

    kind: ClassVar[str] = "probing"
    _schema: ClassVar[type] = ProbingData

    model: FittedModelInfo
    base: ModelInfo | None = None
    items: ItemsInfo
    settings: ProbeSettings
    judge: str
    targets: dict[str, TargetScores]
    knowing: KnowingScores = field(default_factory=KnowingScores)
    transfer: dict[str, TransferMatrix] = field(default_factory=dict)
    geometry: DirectionGeometry = field(default_factory=DirectionGeometry)
    probes: dict[str, Probe] = field(default_factory=dict)
    directions: dict[str, Tensor] = field(default_factory=dict)
    classes: dict[str, ClassScores] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        """List the cross-validated scores of every layer in a table.

        Returns:
            A row for each target, position, site, contrast, measure and layer, with `value` and
            the ends of its 95% interval, `low` and `high`.

        Example:
            ```python
            result.to_frame().query("measure == 'auroc' and contrast == 'distractor'")
            ```
        """
        rows = [
            (target, position, site, contrast, measure, layer, *numbers)
            for target, scores in self.targets.items()
            for position, at_position in scores["positions"].items()
            for site, contrasts in at_position["layers"].items()
            for contrast, measures in contrasts.items()
            for measure, curve in measures.items()
            for layer, numbers in enumerate(
                zip(curve["value"], curve["low"], curve["high"], strict=True)
            )
        ]
        labels = ["target", "position", "site", "contrast", "measure", "layer"]
        return pd.DataFrame(rows, columns=[*labels, "value", "low", "high"])

    def plot(
        self, target: str | None = None, position: str | int | None = None, site: str | None = None
    ) -> go.Figure:
        """Draw the AUROC by layer, with a line for each contrast and the controls.

        Args:
            target: The target to draw. The default is the first that has scores.
            position: The token position. The default is the earliest that has scores.
            site: The site. The default is the one that scored best on the validation split.

        Returns:
            A Plotly figure, which is empty if no target has scores.

        Raises:
            InterpError: If the result has no scores for that target, position or site.

        Example:
            ```python
            result.plot("tool_absent", site="resid_post").show()
            ```
        """
        scored = {
            name: scores["positions"]
            for name, scores in self.targets.items()
            if scores["positions"]
        }
        if not scored and target is None:
            subject, sample = (
                "no target had enough examples",
                count_text(self.items["count"], "item"),
            )
            return finish(new_figure("Layer", "AUROC"), subject, self.model["name"], sample)
        try:
            positions = scored[name := target or next(iter(scored))]
            at = next(iter(positions)) if position is None else str(position)
            return by_layer(positions[at], site, self.model["name"], f"{name} at position {at}")
        except KeyError as error:
            raise InterpError(
                f"This result has no scores for {error}. `to_frame()` lists what it has."
            ) from error

    def classify(
        self, model: Model, prompts: Prompts, position: str | int | None = None
    ) -> pd.DataFrame:
        """Give the probability of each class, if the labels named several.

        Each class has a calibrated probe against the rest, and their probabilities are scaled to
        sum to 1. A class that had too few examples for a probe is left out.

        Args:
            model: The model that was probed.
            prompts: The prompts to classify.
            position: The position whose probes are used. The default is the first that has them.

        Returns:
            A row for each prompt and a column for each class.

        Raises:
            InterpError: If fewer than two classes have a probe at that position.

        Example:
            ```python
            result.classify(model, items).idxmax(axis="columns")
            ```
        """
        at = next(iter(self.classes), "last") if position is None else str(position)
        names = {c: probe_name(class_target_name(c), at) for c in classes_among(list(self.targets))}
        probes = {label: self.probes[name] for label, name in names.items() if name in self.probes}
        if len(probes) < 2:
            raise InterpError(
                f"This result has no probes for several classes at position {at}. Give `probe` "
                "labels that name classes, with enough items of each."
            )
        table = pd.DataFrame(
            {c: p.score(model, prompts).double().numpy() for c, p in probes.items()}
        )
        return table.div(table.sum(axis="columns"), axis="index")

    def made_by(self, command: str) -> Self:
        """Return a copy whose probes record, in their cards, the command that fits them again."""
        probes = {
            name: replace(probe, card={**probe.card, "command": command})
            for name, probe in self.probes.items()
        }
        return replace(self, probes=probes)

    def _payload(self) -> Mapping[str, Any]:
        return {k: v for k, v in super()._payload().items() if k != "classes" or self.classes}

    def _report(self) -> Report:
        return build_report(self)

    def _write_files(self, folder: Path) -> None:
        for name, probe in self.probes.items():
            probe.save(folder / "probes" / _file_name(name))
        if self.directions:
            site, layer = self.geometry["site"], self.geometry["layer"]
            card: DirectionsCard = {"model": self.model, "site": site, "layer": layer}
            save_directions(folder, card, self.directions)

    @classmethod
    def _read_files(cls, folder: Path) -> dict[str, Any]:
        paths = sorted(folder.glob("probes/*.safetensors"))
        return {
            "probes": {unquote(path.stem): load_probe(path) for path in paths},
            "directions": load_directions(folder) if (folder / DIRECTIONS_FILE).exists() else {},
        }
