"""What `compare` returns: one table and one trade-off plot."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go
from rich.filesize import decimal

from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.metrics.rates import Rate, Run
from interp.evaluation.replies_file import read_log, write_log
from interp.evaluation.report.page import overuse_table
from interp.evaluation.report.reply_cards import trial_card
from interp.evaluation.report.summary import RECONSTRUCTION, change_text, rate_text
from interp.reports import Replies, Report, Result, Section, new_figure
from interp.reports.figures import add_point
from interp.reports.intervals import sign_of

MAIN, EPISODES, OVERUSE = "items", "records", "calculator"

_OF_SUITE = {
    MAIN: (
        "correct_call", "correct_answer", "task_reward", "needless_call", "calls_per_question",
        "calls_per_simple_question", "truncated",
    ),
    EPISODES: ("reliable_pass",),
    OVERUSE: ("calls_per_simple_question",),
}  # fmt: skip
_OF_TRANSFER = ("hallucination", "correct_call")


@dataclass(frozen=True)
class Entry:
    name: str
    seconds: float | None
    """That making it took, where its card says."""
    size: int | None
    runs: Mapping[str, Run]
    """By suite of items, each with its change from no remedy."""


@dataclass(frozen=True)
class _Column:
    label: str
    suite: str
    measure: str
    condition: str | None = None

    def rate(self, entry: Entry) -> Rate:
        return self._pick(entry.runs[self.suite].to_json())

    def change(self, entry: Entry) -> Rate:
        change = entry.runs[self.suite].change
        return self._pick(change) if change else {}

    def _pick(self, found: Mapping[str, Any]) -> Rate:
        rates = found["rates"][self.condition] if self.condition else found["overall"]
        return dict(rates.get(self.measure, {}))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result):
    kind: ClassVar[str] = "studies.comparison"

    entries: Sequence[Entry]
    """The first is the model with no remedy."""
    items: dict[str, Any]
    settings: dict[str, Any]
    judge: str

    def to_frame(self) -> pd.DataFrame:
        """A row for each remedy and column of the table, with its change from no remedy."""
        return pd.DataFrame(
            {
                "remedy": entry.name,
                "seconds": entry.seconds,
                "bytes": entry.size,
                "suite": column.suite,
                "condition": column.condition,
                "measure": column.measure,
                **column.rate(entry),
                **{f"change_{key}": value for key, value in column.change(entry).items()},
            }
            for entry in self.entries
            for column in self._columns()
        )

    def plot(self) -> go.Figure:
        """The fault against what is kept, with intervals on both."""
        fault, kept = _trade(self.entries[0])
        titles = (MEASURES[name].label.capitalize() for name in (kept, fault))
        figure = new_figure(*titles, percent=fault == "hallucination")
        for number, entry in enumerate(self.entries):
            overall = entry.runs[MAIN].overall
            add_point(figure, entry.name, overall[kept], overall[fault], number)
        return figure.update_xaxes(tickformat=".0%").update_layout(height=480)

    def _columns(self) -> Iterator[_Column]:
        first = self.entries[0].runs
        for condition, rates in first[MAIN].rates.items():
            if rates["hallucination"]["n"]:
                yield _Column(condition, MAIN, "hallucination", condition)
        for suite, run in first.items():
            for measure in _OF_SUITE.get(suite, _OF_TRANSFER):
                label = MEASURES[measure].label
                if suite != MAIN or measure in _trade(self.entries[0]) or run.overall[measure]["n"]:
                    yield _Column(label if suite == MAIN else f"{suite}: {label}", suite, measure)

    def _report(self) -> Report:
        columns = list(self._columns())
        table = pd.DataFrame(
            {"remedy": entry.name}
            | {own.label: rate_text(own.measure, own.rate(entry)) for own in columns}
            | {
                "minutes": None if entry.seconds is None else f"{entry.seconds / 60:.1f}",
                "size": entry.size and decimal(entry.size),
            }
            for entry in self.entries
        )
        changes = pd.DataFrame(
            {"remedy": entry.name}
            | {c.label: change_text(c.measure, x) for c in columns if (x := c.change(entry))}
            for entry in self.entries[1:]
        )
        overuse = overuse_table(
            {own.name: own.runs.get(OVERUSE, own.runs[MAIN]) for own in self.entries}
        )
        cards = [trial_card(t, own.name) for own in self.entries for t in own.runs[MAIN].trials]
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

    def _setup(self) -> dict[str, Any]:
        return {"judge": self.judge, "items": self.items, "settings": self.settings}

    def _payload(self) -> dict[str, Any]:
        remedies = [
            {**vars(entry), "runs": {suite: run.to_json() for suite, run in entry.runs.items()}}
            for entry in self.entries
        ]
        return {**self._setup(), "remedies": remedies}

    def _write_files(self, folder: Path) -> None:
        if self.entries[0].runs[MAIN].trials:
            write_log(folder / "replies.jsonl", [own.runs[MAIN].trials for own in self.entries])

    @classmethod
    def _restore(cls, data: dict[str, Any], folder: Path) -> "Comparison":
        stored, log = data["remedies"], folder / "replies.jsonl"
        count = data["items"][MAIN]["count"]
        logged = read_log(log, len(stored), count) if log.exists() else [[] for _ in stored]
        entries = []
        for own, trials in zip(stored, logged, strict=True):
            runs = {suite: Run(**run) for suite, run in own["runs"].items()}
            runs[MAIN] = replace(runs[MAIN], trials=trials)
            entries.append(Entry(own["name"], own["seconds"], own["size"], runs))
        return cls(entries=entries, **{key: data[key] for key in ("items", "settings", "judge")})


def _trade(entry: Entry) -> tuple[str, str]:
    """The measure of the fault, and that of what a remedy must keep."""
    overall = entry.runs[MAIN].overall
    if overall["hallucination"]["n"] or not overall["calls_per_question"]["n"]:
        return "hallucination", "correct_call"
    return "calls_per_question", "correct_answer"


def _outcome(entry: Entry) -> str:
    changes, clauses = (entry.runs[MAIN].change or {}).get("overall", {}), []
    for measure in _trade(entry):
        if change := changes.get(measure):
            moved = {1: "rose", -1: "fell", 0: "did not clearly move"}[sign_of(change)]
            clauses.append(f"{MEASURES[measure].label} {moved}, {change_text(measure, change)}")
    return f"{entry.name}: {'; '.join(clauses) or 'the items have no labels to compare'}."
