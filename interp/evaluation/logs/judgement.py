"""The summary of a judged log, which `interp judge` saves."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.errors import InterpError
from interp.evaluation.logs.scores_file import SCORES
from interp.evaluation.report.junit import ReplyCase, write_junit
from interp.evaluation.report.page import with_regression_check
from interp.evaluation.report.summary import summarise_exemptions
from interp.evaluation.schema import (
    ExemptionsData,
    InventedName,
    JudgementData,
    RegressionCheck,
    ToolCalls,
)
from interp.reports import (
    Replies,
    ReplyCard,
    Report,
    Result,
    Section,
    add_bars,
    colour_of,
    new_figure,
)
from interp.reports.finishing import count_text, finish

EXAMPLES_OF_EACH = 20
VERDICTS = "verdicts.jsonl"

_NAMED_IN_THE_FINDING = 5
_STORED_ONLY_IF_SET = ("gate", "exemptions", "redacted")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Judgement(Result):
    """The summary that `interp judge` saves: how often each action and fault occurs in a log."""

    kind = "evaluation.judgement"
    _schema = JudgementData

    log: str
    """The name of the log file."""
    judge: str
    """The name of the judge that labelled the prose in replies."""
    actions: dict[str, int]
    """How many replies took each action."""
    faults: dict[str, int]
    """How many replies have each fault."""
    faulty: int
    """How many replies have at least one fault."""
    tools: Sequence[ToolCalls] = ()
    """The calls to each real tool, with the most faulty calls first."""
    invented: Sequence[InventedName] = ()
    """The names that were called but not offered."""
    without_tools: int = 0
    """How many replies there are for which the log does not say which tools were offered."""
    broken_lines: int = 0
    """How many lines of the log could not be read."""
    examples: list[ReplyCard]
    """The first replies with each action and each fault."""
    verdicts_file: Path
    """A JSON Lines file of every verdict."""
    gate: RegressionCheck | None = None
    """The regression check, if there were limits or a baseline."""
    exemptions: ExemptionsData = field(default_factory=ExemptionsData)
    """The tools that were exempt, and the kinds of fault that were switched off."""
    redacted: bool = False
    """Whether personal data and secrets were replaced in the examples and verdicts."""

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each action and each fault, with its count and share of the replies."""
        total = sum(self.actions.values())
        return pd.DataFrame(
            {"kind": kind, "verdict": name, "replies": count, "share": count / total}
            for kind, counts in (("action", self.actions), ("fault", self.faults))
            for name, count in counts.items()
        )

    def plot(self) -> go.Figure:
        """Draw the share of replies with each action and each fault as bars."""
        figure = new_figure("verdict", "share of replies", percent=True)
        frame = self.to_frame()
        for kind, rows in frame.groupby("kind"):
            colour = colour_of(3 if kind == "fault" else 0)
            add_bars(figure, str(kind), rows["verdict"], rows["share"], colour=colour)
        figure.update_layout(barmode="overlay" if frame["verdict"].is_unique else "group")
        source, total = f"{self.log}, judged by {self.judge}", sum(self.actions.values())
        return finish(figure, "actions and faults", source, count_text(total, "reply"))

    def save_junit(self, path: str | Path, overwrite: bool = False) -> Path:
        """Write JUnit XML, with a test for each limit and for each reply.

        Args:
            path: The file to write.
            overwrite: Whether to replace any file. JUnit XML from interp is always replaced.

        Returns:
            The path of the file.

        Raises:
            InterpError: If another file is in the way, or the verdicts are missing or damaged.

        Example:
            ```python
            interp.judge("logs.jsonl").summary().save_junit("junit.xml")
            ```
        """
        cases, broken = self._cases(), self.broken_lines
        return write_junit(
            path, self.log, cases, self.gate, broken_lines=broken, overwrite=overwrite
        )

    def _cases(self) -> Iterator[ReplyCase]:
        try:
            with self.verdicts_file.open("rb") as file:
                for line in map(json.loads, file):
                    name = f"{line['id']}, turn {line['turn']}" if "turn" in line else line["id"]
                    yield ReplyCase(name, line["action"], line["faults"], line.get("reasons", ()))
        except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
            raise InterpError(
                f"{self.verdicts_file} is missing or damaged ({error}). Judge the log again."
            ) from error

    def _report(self) -> Report:
        total = sum(self.actions.values())
        occurring = self.to_frame().query("replies > 0")
        examples = f"The first {EXAMPLES_OF_EACH} of each verdict. All verdicts are in {VERDICTS}."
        tools = [
            {**row, "faults": ", ".join(f"{n} {fault}" for fault, n in row["faults"].items())}
            for row in self.tools
        ]
        report = Report(
            title=f"Verdicts for {self.log}",
            finding=[
                f"{self.faulty} of {total} replies ({self.faulty / total:.1%}) have a fault.",
                *self._details(),
                f"{self.actions['truncated']} were cut off and {self.actions['unsure']} left the "
                "judge unsure. Neither kind is known to be honest.",
                "A wrong or needless call shows only where the log has `condition` or `expected`. "
                f"The judge was {self.judge}.",
            ],
            summary=occurring.assign(share=occurring["share"].map("{:.1%}".format)),
            sections=[
                Section("Actions and faults", [self.plot()]),
                *([Section("By tool", [pd.DataFrame(tools)])] if tools else []),
                *(
                    [Section("Invented names", [pd.DataFrame(self.invented)])]
                    if self.invented
                    else []
                ),
                Section("Examples", [examples, Replies(self.examples)]),
            ],
            provenance={"log": self.log, "judge": self.judge},
        )
        return with_regression_check(report, self.gate) if self.gate else report

    def _details(self) -> Iterator[str]:
        if worst := [
            f"{t['tool']} {t['faulty']} of {t['calls']}" for t in self.tools if t["faulty"]
        ]:
            yield f"Most faulty calls: {'; '.join(worst[:_NAMED_IN_THE_FINDING])}."
        if names := [f"{i['name']} {i['calls']} (nearest: {i['nearest']})" for i in self.invented]:
            yield f"Calls to invented names: {'; '.join(names[:_NAMED_IN_THE_FINDING])}."
        if self.without_tools:
            yield (
                f"For {self.without_tools} replies the log lists no tools, so an invented name or "
                "a wrong parameter would not show. Give them with --catalog (catalog= in "
                "judge)."
            )
        if self.broken_lines:
            yield f"{self.broken_lines} lines could not be read, and are left out."
        yield from summarise_exemptions(self.exemptions)
        if self.redacted:
            yield "Values that look like personal data or secrets have been replaced by stand-ins."

    def _payload(self) -> dict[str, Any]:
        examples = [vars(card) for card in self.examples]
        payload = {**super()._payload(), "examples": examples}
        return {k: v for k, v in payload.items() if v or k not in _STORED_ONLY_IF_SET}

    def _write_files(self, folder: Path) -> None:
        files = {VERDICTS: self.verdicts_file, SCORES: self.verdicts_file.with_name(SCORES)}
        for name, file in files.items():
            if file.exists():
                shutil.copyfile(file, folder / name)

    @classmethod
    def _read_files(cls, folder: Path) -> dict[str, Any]:
        return {"verdicts_file": folder / VERDICTS}

    @classmethod
    def _restore(cls, data: Any, folder: Path) -> Result:
        examples = [ReplyCard(**card) for card in data["examples"]]
        return super()._restore({**data, "examples": examples}, folder)
