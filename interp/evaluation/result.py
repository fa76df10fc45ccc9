"""The result of `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.evaluation.metrics.rates import Run
from interp.evaluation.replies_file import read_log, write_log
from interp.evaluation.report.figures import plot_rates, plot_series
from interp.evaluation.report.page import build_report, with_gate
from interp.evaluation.schema import EvalSettings, EvaluationData, RegressionCheck
from interp.reports import Report, Result
from interp.statistics.schema import Rate
from interp.tasks.schema import ItemsInfo


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Evaluation(Result):
    """Rates with intervals for one model or a series, and every reply with its verdict."""

    kind = "evaluation"
    _schema = EvaluationData

    runs: Sequence[Run]
    """One for each model, in order."""
    items: ItemsInfo
    settings: EvalSettings
    judge: str
    gate: RegressionCheck | None = None
    """If it was given limits or a baseline: the `outcome`, each limit, and the `flipped` items."""

    @property
    def rates(self) -> dict[str, dict[str, Rate]]:
        """`rates[condition][measure]` of the model, or of the last model in a series."""
        return self.runs[-1].rates

    def to_frame(self) -> pd.DataFrame:
        """One row for each model, condition and available measure."""
        rows = []
        for run in self.runs:
            for condition, rates in run.rates.items():
                changes = run.change["rates"][condition] if run.change else {}
                place = {"model": run.model["name"], "step": run.model["step"]}
                for name, rate in rates.items():
                    change = {f"change_{key}": n for key, n in changes.get(name, {}).items()}
                    if rate["n"]:
                        rows.append(
                            {**place, "condition": condition, "measure": name, **rate, **change}
                        )
        return pd.DataFrame(rows)

    def replies(self) -> pd.DataFrame:
        """One row for each trial: its last reply, the verdict and its scores."""
        return pd.DataFrame(
            {
                "model": run.model["name"],
                "id": trial.item.id,
                "sample": trial.sample,
                "condition": trial.item.condition,
                "group": trial.item.group,
                "query": trial.item.query,
                "reply": trial.reply.get("content"),
                "calls": [call.to_json() for verdict in trial.verdicts for call in verdict.calls],
                "action": trial.action,
                "faults": sorted(trial.faults),
                **trial.scores,
            }
            for run in self.runs
            for trial in run.trials
        )

    def plot(self) -> go.Figure:
        """Rates by condition, or for a series, task reward and hallucination by step."""
        return plot_series(self.runs) if len(self.runs) > 1 else plot_rates(self.runs[0])

    def _report(self) -> Report:
        models = [run.model for run in self.runs]
        provenance = {**self._setup(), "model": models if len(models) > 1 else models[0]}
        report = build_report(self.runs, self.plot(), provenance)
        return with_gate(report, self.gate) if self.gate else report

    def _setup(self) -> dict[str, Any]:
        return {"judge": self.judge, "items": self.items, "settings": self.settings}

    def _payload(self) -> dict[str, Any]:
        series = {"series": [run.to_json() for run in self.runs]} if len(self.runs) > 1 else {}
        return {**self._setup(), **self.runs[-1].to_json(), **series, "gate": self.gate}

    def _write_files(self, folder: Path) -> None:
        if self.runs[0].trials:
            write_log(folder / "replies.jsonl", [run.trials for run in self.runs])

    @classmethod
    def _restore(cls, data: dict[str, Any], folder: Path) -> "Evaluation":
        keys = ("model", "rates", "overall", "overuse", "change")
        runs = [Run(**{key: run[key] for key in keys}) for run in data.get("series", [data])]
        if (log := folder / "replies.jsonl").exists():
            logged = read_log(log, len(runs), data["items"]["count"] * data["settings"]["samples"])
            runs = [replace(run, trials=trials) for run, trials in zip(runs, logged, strict=True)]
        setup = {key: data[key] for key in ("items", "settings", "judge")}
        return cls(runs=runs, gate=data.get("gate"), **setup)
