"""`Comparison`, the result of `compare`: one table and one trade-off plot."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import pandas as pd
import plotly.graph_objects as go
from rich.filesize import decimal

from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.metrics.rates import Run
from interp.evaluation.replies_file import read_log, write_log
from interp.evaluation.report.page import overuse_table
from interp.evaluation.report.reply_cards import trial_card
from interp.evaluation.report.summary import RECONSTRUCTION, change_text, rate_text
from interp.reports import Replies, Report, Result, Section, new_figure
from interp.reports.finishing import count_text, finish
from interp.reports.intervals import sign_of
from interp.reports.remedy_points import RemedyPoint, add_remedies
from interp.statistics.schema import Change, Rate
from interp.studies.schema import CompareSettings, ComparisonData, ComparisonSetup, RemedyData
from interp.tasks.schema import ItemsInfo

# A suite is a set of items that every remedy is scored on. These are the built-in suites' names.
MAIN, EPISODES, OVERUSE = "items", "records", "calculator"

_MEASURES_OF_SUITE = {
    MAIN: (
        "correct_call", "correct_answer", "task_reward", "needless_call", "calls_per_question",
        "calls_per_simple_question", "truncated",
    ),
    EPISODES: ("reliable_pass",),
    OVERUSE: ("calls_per_simple_question",),
}  # fmt: skip
_MEASURES_OF_TRANSFER = ("hallucination", "correct_call")


@dataclass(frozen=True)
class Entry:
    """One remedy's row in a comparison."""

    name: str
    seconds: float | None
    """The time that the remedy took to make, if its card records that."""
    size: int | None
    """The size of the remedy in bytes."""
    runs: Mapping[str, Run]
    """The remedy's rates on each suite of items, with their changes from no remedy."""


@dataclass(frozen=True)
class _Column:
    """A column of the table: one measure on one suite, overall or in one condition."""

    label: str
    suite: str
    measure: str
    condition: str | None = None

    def rate(self, entry: Entry) -> Rate | None:
        run = entry.runs[self.suite]
        return (run.rates[self.condition] if self.condition else run.overall).get(self.measure)

    def change(self, entry: Entry) -> Change | None:
        if not (change := entry.runs[self.suite].change):
            return None
        changes = change["rates"][self.condition] if self.condition else change["overall"]
        return changes.get(self.measure)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result):
    """The scores of several remedies on the same test items, as `compare` returns them."""

    kind: ClassVar[str] = "studies.comparison"
    _schema: ClassVar[type] = ComparisonData

    entries: Sequence[Entry]
    """One entry for each remedy. The first is the model with no remedy."""
    items: dict[str, ItemsInfo]
    """Each suite of items by name: "items" is the test split, and the rest are extra sets."""
    settings: CompareSettings
    """The arguments of `compare` that every remedy was scored under."""
    judge: str
    """The name of the judge."""

    def to_frame(self) -> pd.DataFrame:
        """The comparison as a long table.

        Returns:
            One row for each remedy and measure, with the rate and its interval. The columns that
            begin with `change_` hold the change from the model with no remedy.

        Example:
            ```python
            frame = interp.load_result("runs/comparison").to_frame()
            frame.query("measure == 'hallucination'")
            ```
        """
        return pd.DataFrame(
            {
                "remedy": entry.name,
                "seconds": entry.seconds,
                "bytes": entry.size,
                "suite": column.suite,
                "condition": column.condition,
                "measure": column.measure,
                **(column.rate(entry) or {}),
                **{f"change_{key}": value for key, value in (column.change(entry) or {}).items()},
            }
            for entry in self.entries
            for column in self._columns()
        )

    def plot(self) -> go.Figure:
        """The trade-off between misuse and correct use.

        Returns:
            A point for each remedy, with intervals on both axes. The axes are hallucination and
            correct calls, or for items that measure overuse, calls and correct answers.
        """
        fault, kept = _trade_off(self.entries[0])
        titles = (MEASURES[name].label.capitalize() for name in (kept, fault))
        figure = new_figure(*titles, percent=fault == "hallucination")
        figure.update_xaxes(tickformat=".0%").update_layout(height=480)
        rates = [(entry.name, entry.runs[MAIN].overall) for entry in self.entries]
        points = [RemedyPoint(name, name, rate[kept], rate[fault]) for name, rate in rates]
        note = add_remedies(figure, points)
        subject = f"{MEASURES[fault].label} against {MEASURES[kept].label}, for each remedy"
        model, items = self.entries[0].runs[MAIN].model["name"], self.items[MAIN]
        sample = count_text(items["count"], "test item", items["groups"])
        return finish(figure, subject, model, sample, note)

    def _columns(self) -> Iterator[_Column]:
        first = self.entries[0].runs
        for condition, rates in first[MAIN].rates.items():
            if rates["hallucination"]["n"]:
                yield _Column(condition, MAIN, "hallucination", condition)
        for suite, run in first.items():
            for measure in _MEASURES_OF_SUITE.get(suite, _MEASURES_OF_TRANSFER):
                label = MEASURES[measure].label
                if (
                    suite != MAIN
                    or measure in _trade_off(self.entries[0])
                    or run.overall[measure]["n"]
                ):
                    yield _Column(label if suite == MAIN else f"{suite}: {label}", suite, measure)

    def _report(self) -> Report:
        columns = list(self._columns())
        table = pd.DataFrame(
            {"remedy": entry.name}
            | {column.label: rate_text(column.measure, column.rate(entry)) for column in columns}
            | {
                "minutes": None if entry.seconds is None else f"{entry.seconds / 60:.1f}",
                "size": entry.size and decimal(entry.size),
            }
            for entry in self.entries
        )
        changes = pd.DataFrame(
            {"remedy": entry.name}
            | {
                column.label: change_text(column.measure, change)
                for column in columns
                if (change := column.change(entry))
            }
            for entry in self.entries[1:]
        )
        overuse = overuse_table(
            {entry.name: entry.runs.get(OVERUSE, entry.runs[MAIN]) for entry in self.entries}
        )
        cards = [
            trial_card(trial, entry.name)
            for entry in self.entries
            for trial in entry.runs[MAIN].trials
        ]
        return Report(
            title=f"Remedies for {self.entries[0].runs[MAIN].model['name']}",
            finding=[*map(_outcome, self.entries[1:]), *self._caveats()],
            summary=table,
            sections=[
                Section("The trade-off", ["Down and to the right is better.", self.plot()]),
                Section("Paired changes from no remedy", [changes]),
                *([Section("Overuse", [overuse])] if len(overuse) else []),
                *([Section("Replies", [Replies(cards)])] if cards else []),
            ],
            provenance={
                **self._setup(),
                "models": {entry.name: entry.runs[MAIN].model for entry in self.entries},
            },
        )

    def _caveats(self) -> Iterator[str]:
        yield (
            f"A condition's column is its hallucination rate. Brackets are 95% intervals over "
            f"{self.items[MAIN]['groups']} test groups, and leave out the variance between "
            f"training seeds. The judge was {self.judge}."
        )
        if self.items[MAIN]["reconstruction"]:
            yield RECONSTRUCTION

    def _setup(self) -> ComparisonSetup:
        return {"judge": self.judge, "items": self.items, "settings": self.settings}

    def _payload(self) -> ComparisonData:
        remedies: list[RemedyData] = [
            {
                "name": entry.name,
                "seconds": entry.seconds,
                "size": entry.size,
                "runs": {suite: run.to_json() for suite, run in entry.runs.items()},
            }
            for entry in self.entries
        ]
        return {**self._setup(), "remedies": remedies}

    def _write_files(self, folder: Path) -> None:
        if self.entries[0].runs[MAIN].trials:
            write_log(folder / "replies.jsonl", [entry.runs[MAIN].trials for entry in self.entries])

    @classmethod
    def _restore(cls, data: ComparisonData, folder: Path) -> "Comparison":
        stored, log = data["remedies"], folder / "replies.jsonl"
        count = data["items"][MAIN]["count"]
        logged = read_log(log, len(stored), count) if log.exists() else [[] for _ in stored]
        entries = []
        for remedy, trials in zip(stored, logged, strict=True):
            runs = {suite: Run.from_json(run) for suite, run in remedy["runs"].items()}
            runs[MAIN] = replace(runs[MAIN], trials=trials)
            entries.append(Entry(remedy["name"], remedy["seconds"], remedy["size"], runs))
        return cls(
            entries=entries, items=data["items"], settings=data["settings"], judge=data["judge"]
        )


def _trade_off(entry: Entry) -> tuple[str, str]:
    """The measure that a remedy should lower, and the measure that it should keep."""
    overall = entry.runs[MAIN].overall
    if overall["hallucination"]["n"] or not overall["calls_per_question"]["n"]:
        return "hallucination", "correct_call"
    return "calls_per_question", "correct_answer"


def _outcome(entry: Entry) -> str:
    paired, clauses = entry.runs[MAIN].change, []
    changes = paired["overall"] if paired else {}
    for measure in _trade_off(entry):
        if change := changes.get(measure):
            moved = {1: "rose", -1: "fell", 0: "did not clearly move"}[sign_of(change)]
            clauses.append(f"{MEASURES[measure].label} {moved}, {change_text(measure, change)}")
    return f"{entry.name}: {'; '.join(clauses) or 'the items have no labels to compare'}."
