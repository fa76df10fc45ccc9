"""What `train` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.reports import Report, Result, Section, add_line, colour_of, new_figure

ENOUGH_SIGNAL = 0.3
"""The least share of sample groups with unequal rewards at which RL is worth a long run."""

_FIELDS = ("model", "items", "settings", "curve", "seconds", "checkpoints")


def signal_of(curve: Sequence[dict[str, Any]]) -> float | None:
    shares = [point["unequal_groups"] for point in curve if "unequal_groups" in point]
    return fmean(shares) if shares else None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Training(Result):
    kind: ClassVar[str] = "training"

    model: dict[str, Any]
    """Where training began."""
    items: dict[str, Any]
    settings: dict[str, Any]
    curve: list[dict[str, Any]]
    seconds: float | None
    """Of sampling and training, over every resumption."""
    checkpoints: list[str]
    """Folders that `load_model` takes, in order."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each step."""
        return pd.DataFrame(self.curve)

    def plot(self) -> go.Figure:
        """The training objective by step."""
        frame = self.to_frame()
        figure = new_figure("Step", f"Training {self._objective}")
        values = frame[self._objective]
        smooth = values.rolling(self._window, center=True, min_periods=1).mean()
        add_line(figure, "each step", frame["step"], values, colour="#c5cad3")
        add_line(figure, f"mean of {self._window}", frame["step"], smooth, colour=colour_of(0))
        return figure.update_traces(mode="lines")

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
        if (signal := signal_of(self.curve)) is not None:
            finding.append(f"{signal:.0%} of sample groups had unequal rewards.")
        steps = [int(name.rpartition("-")[2]) for name in self.checkpoints]
        spans = pd.cut(frame["step"], [0, *steps], labels=self.checkpoints).rename("checkpoint")
        summary = frame.drop(columns="step").groupby(spans, observed=True).mean().reset_index()
        return Report(
            title=f"{self.settings['recipe'].upper()} from {self.model['name']}",
            finding=[*finding, "The table gives means over the steps up to each checkpoint."],
            summary=summary,
            sections=[Section("The curve", [self.plot()])],
            provenance={"model": self.model, "items": self.items, "settings": self.settings},
        )

    def _payload(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}

    @classmethod
    def _restore(cls, data: dict[str, Any], folder: Path) -> "Training":
        data.setdefault("seconds", None)
        return cls(**{name: data[name] for name in _FIELDS})
