"""`Training`, the result of `train`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.engine.schema import ModelInfo
from interp.reports import Report, Result, Section, add_line, colour_of, new_figure
from interp.reports.finishing import count_text, finish
from interp.training.schema import Check, CurvePoint, TrainingData, TrainingDataInfo, TrainSettings

ENOUGH_SIGNAL = 0.3
"""The least share of sample groups with unequal rewards at which RL is worth a long run."""


def share_of_unequal_groups(curve: Sequence[CurvePoint]) -> float | None:
    """The share of sample groups whose rewards differed, or None if the recipe has no rewards."""
    shares = [share for point in curve if (share := point.get("unequal_groups")) is not None]
    return fmean(shares) if shares else None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Training(Result):
    """A finished training run: its settings, its curve and its checkpoints.

    `train` returns one, and `load_result` reads one back from its run folder.
    """

    kind: ClassVar[str] = "training"
    _schema: ClassVar[type] = TrainingData

    model: ModelInfo
    """The model that training began from."""
    items: TrainingDataInfo
    """What the model was trained on."""
    settings: TrainSettings
    """The arguments of `train`, with the recipe's defaults filled in."""
    curve: list[CurvePoint]
    """The loss and other measurements of each step."""
    seconds: float | None
    """The time spent on sampling and training, summed over every resumption."""
    checkpoints: list[str]
    """The checkpoint folders in order of step, each of which `load_model` takes.

    If the run folder has been moved, `load_result` gives their new paths.
    """
    checks: list[Check] = field(default_factory=list)
    """The discrimination, bias and probe score of the starting model and of each checkpoint."""
    collapse: str | None = None
    """A sentence on how the model of the last checkpoint has collapsed, or None if it has not."""
    stopped: bool = False
    """Whether that collapse ended the run."""
    _recorded_paths: Mapping[str, str] = field(default_factory=dict)
    """For each checkpoint that was found beside results.json, the path which that file records."""

    def to_frame(self) -> pd.DataFrame:
        """The training curve as a table.

        Returns:
            One row for each step, with the keys of `curve` as its columns.

        Example:
            ```python
            interp.load_result("runs/sft").to_frame()[["step", "loss"]]
            ```
        """
        return pd.DataFrame(self.curve)

    def plot(self) -> go.Figure:
        """The training curve as a figure.

        Returns:
            The reward at each step for grpo, or else the loss, with a moving average.
        """
        frame = self.to_frame()
        figure = new_figure("Step", f"Training {self._objective}")
        values = frame[self._objective]
        smooth = values.rolling(self._window, center=True, min_periods=1).mean()
        add_line(figure, "each step", frame["step"], values, colour=colour_of(0))
        if self._window > 1:
            figure.update_traces(mode="markers", marker_color="#b4b9c2", line_color="#b4b9c2")
            add_line(figure, f"mean of {self._window}", frame["step"], smooth, colour=colour_of(0))
            figure.data[-1].mode = "lines"
        return self._finish(figure, f"training {self._objective}")

    def _finish(self, figure: go.Figure, subject: str) -> go.Figure:
        sample = count_text(sum(self.items["conditions"].values()), "training example")
        subject = f"{subject} by step of {self.settings['recipe'].upper()}"
        return finish(figure, subject, self.model["name"], sample)

    def _plot_checks(self, checks: pd.DataFrame) -> go.Figure:
        figure = new_figure("Step", "Standard deviations")
        for number, name in enumerate(("discrimination", "bias")):
            add_line(figure, name, checks["step"], checks[name], colour=colour_of(number))
        return self._finish(figure, "discrimination and bias towards calling")

    @property
    def _objective(self) -> str:
        return "reward" if "reward" in self.curve[0] else "loss"

    @property
    def _window(self) -> int:
        return max(1, len(self.curve) // 10)

    def _report(self) -> Report:
        frame, window = self.to_frame(), self._window
        first, last = (part[self._objective].mean() for part in (frame[:window], frame[-window:]))
        finding = [
            f"The training {self._objective} went from {first:.3f} over the first {window} of "
            f"{len(frame)} steps to {last:.3f} over the last. That is on training items: measure "
            "the checkpoints with `interp evaluate --split test`."
        ]
        if (signal := share_of_unequal_groups(self.curve)) is not None:
            finding.append(f"{signal:.0%} of sample groups had unequal rewards.")
        steps = [int(name.rpartition("-")[2]) for name in self.checkpoints]
        spans = pd.cut(frame["step"], [0, *steps], labels=self.checkpoints).rename("checkpoint")
        summary = frame.drop(columns="step").groupby(spans, observed=True).mean().reset_index()
        sections = [Section("The curve", [self.plot()])]
        finding.append("The table gives means over the steps up to each checkpoint.")
        if self.checks:
            checks = pd.DataFrame(self.checks)
            names = dict(zip(steps, self.checkpoints, strict=True))
            by_name = checks.drop(columns="step").set_index(checks["step"].map(names))
            shown = by_name.filter(["discrimination", "bias", "probe_auroc"])
            summary = summary.join(shown[shown.index.notna()], on="checkpoint")
            figures = [self._plot_checks(checks)] if "bias" in checks else []
            sections.append(Section("The checks of the checkpoints", [*figures, checks]))
            finding += _describe_change(self.checks[0], self.checks[-1])
        return Report(
            title=f"{self.settings['recipe'].upper()} from {self.model['name']}",
            finding=[*filter(None, [self.collapse]), *finding],
            summary=summary,
            sections=sections,
            provenance={"model": self.model, "items": self.items, "settings": self.settings},
        )

    def _payload(self) -> dict[str, Any]:
        recorded = [self._recorded_paths.get(path, path) for path in self.checkpoints]
        payload = {**super()._payload(), "checkpoints": recorded}
        optional = ("checks", "collapse", "stopped")
        return {key: value for key, value in payload.items() if value or key not in optional}

    @classmethod
    def _restore(cls, data: TrainingData, folder: Path) -> "Training":
        paths = {_current_path(recorded, folder): recorded for recorded in data["checkpoints"]}
        return cls(
            model=data["model"],
            items=data["items"],
            settings=data["settings"],
            curve=data["curve"],
            seconds=data.get("seconds"),
            checkpoints=list(paths),
            checks=data.get("checks", []),
            collapse=data.get("collapse"),
            stopped=data.get("stopped", False),
            _recorded_paths=paths,
        )


def _describe_change(start: Check, end: Check) -> list[str]:
    if "bias" not in start or "bias" not in end:
        return []
    return [
        f"Discrimination, which is how well the model tells when a call is right, went from "
        f"{start['discrimination']:.2f} to {end['discrimination']:.2f}. Its bias towards calling "
        f"went from {start['bias']:+.2f} to {end['bias']:+.2f}. Those are measured at the "
        "checkpoints on a few items, so small changes are noise."
    ]


def _current_path(recorded: str, folder: Path) -> str:
    """A checkpoint moves with its run folder, but stays behind when a result is saved elsewhere."""
    beside = folder / Path(recorded).name
    return str(beside) if beside.is_dir() else recorded
