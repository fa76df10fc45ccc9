"""The result of `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.evaluation.metrics.rates import Run
from interp.evaluation.replies_file import read_log, write_log
from interp.evaluation.report.figures import plot_rates, plot_series
from interp.evaluation.report.junit import ReplyCase, write_junit
from interp.evaluation.report.page import build_report, with_regression_check
from interp.evaluation.report.summary import summarise_exemptions
from interp.evaluation.schema import EvalSettings, EvaluationData, ExemptionsData, RegressionCheck
from interp.reports import Report, Result
from interp.statistics.schema import Rate
from interp.tasks.schema import ItemsInfo


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Evaluation(Result):
    """The result of `evaluate`: rates with intervals, and every reply with its verdict.

    It covers one model, or a series of models that were asked the same items.

    Example:
        ```python
        result = interp.load_result("runs/smollm2")
        rate = result.rates["no_tool"]["hallucination"]
        print(rate["value"], rate["low"], rate["high"])
        ```
    """

    kind = "evaluation"
    _schema = EvaluationData

    runs: Sequence[Run]
    """One `Run` for each model, in order."""
    items: ItemsInfo
    """How many items were asked, and their fingerprint."""
    settings: EvalSettings
    """The arguments that say how the model was asked."""
    judge: str
    """The name of the judge that labelled the prose in replies."""
    gate: RegressionCheck | None = None
    """The regression check, if `evaluate` was given limits or a baseline."""
    exemptions: ExemptionsData = field(default_factory=ExemptionsData)
    """The tools that were exempt, and the kinds of fault that were switched off."""

    @property
    def rates(self) -> dict[str, dict[str, Rate]]:
        """The rates of the model, or of the last in a series, as `rates[condition][measure]`."""
        return self.runs[-1].rates

    def to_frame(self) -> pd.DataFrame:
        """Return the rates as a table.

        Returns:
            One row for each model, condition and available measure, with the keys of its `Rate`.
            In a series, the `change_` columns hold the paired change from the first model.

        Example:
            ```python
            result.to_frame().query("measure == 'hallucination'")
            ```
        """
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
        """Return the judged replies as a table.

        Returns:
            One row for each model, item and sample, with the last reply, its action, the calls
            and faults of all turns, a column for each measure, and the reasons for the faults. The
            table is empty if the result was loaded without its replies.jsonl.

        Example:
            ```python
            result.replies().query("hallucination == 1")[["query", "reply"]]
            ```
        """
        rows = (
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
        frame = pd.DataFrame({key: _encodable(cell) for key, cell in row.items()} for row in rows)
        reasons = [trial.reasons for run in self.runs for trial in run.trials]
        return frame.assign(reasons=reasons) if reasons else frame

    def save_junit(self, path: str | Path, overwrite: bool = False) -> Path:
        """Write JUnit XML, with a test for each limit and for each reply of the last model.

        Args:
            path: The file to write.
            overwrite: Whether to replace any file. JUnit XML from interp is always replaced.

        Returns:
            The path of the file.

        Raises:
            InterpError: If another file is in the way.

        Example:
            ```python
            result.save_junit("junit.xml")
            ```
        """
        run = self.runs[-1]
        cases = map(ReplyCase.of_trial, run.trials)
        return write_junit(path, run.model["name"], cases, self.gate, overwrite=overwrite)

    def plot(self) -> go.Figure:
        """Draw the main rates.

        Returns:
            Bars for each condition. For a series, it has lines for task reward, correct calls and
            hallucination across the models or training steps.
        """
        if len(self.runs) > 1:
            return plot_series(self.runs, self.items)
        return plot_rates(self.runs[0], self.items)

    def _report(self) -> Report:
        models = [run.model for run in self.runs]
        provenance = {**self._setup(), "model": models if len(models) > 1 else models[0]}
        report = build_report(self.runs, self.plot(), self.items, self.judge, provenance)
        report = replace(report, finding=[*report.finding, *summarise_exemptions(self.exemptions)])
        return with_regression_check(report, self.gate) if self.gate else report

    def _setup(self) -> dict[str, Any]:
        return {"judge": self.judge, "items": self.items, "settings": self.settings}

    def _payload(self) -> dict[str, Any]:
        series = {"series": [run.to_json() for run in self.runs]} if len(self.runs) > 1 else {}
        stored = {**self._setup(), **self.runs[-1].to_json(), **series, "gate": self.gate}
        return {**stored, "exemptions": self.exemptions} if self.exemptions else stored

    def _write_files(self, folder: Path) -> None:
        if self.runs[0].trials:
            write_log(folder / "replies.jsonl", [run.trials for run in self.runs])

    @classmethod
    def _restore(cls, data: EvaluationData, folder: Path) -> "Evaluation":
        runs = [Run.from_json(run) for run in data.get("series") or [data]]
        if (log := folder / "replies.jsonl").exists():
            logged = read_log(log, len(runs), data["items"]["count"] * data["settings"]["samples"])
            runs = [replace(run, trials=trials) for run, trials in zip(runs, logged, strict=True)]
        return cls(
            runs=runs,
            items=data["items"],
            settings=data["settings"],
            judge=data["judge"],
            gate=data.get("gate"),
            exemptions=data.get("exemptions", {}),
        )


def _encodable(cell: Any) -> Any:
    """Replace the lone surrogate that half a character leaves, which pandas cannot hold."""
    return cell.encode(errors="replace").decode() if isinstance(cell, str) else cell
