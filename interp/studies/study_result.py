"""`Study`, the result of `study`, which gathers the results of the other methods in one report."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.divergence import Divergence
from interp.evaluation import Evaluation
from interp.evaluation.report.summary import RECONSTRUCTION
from interp.evaluation.schema import ReplyCardData
from interp.probing import Patching, Probing
from interp.reports import Replies, ReplyCard, Report, Result, Section, load_result
from interp.reports.page import Block, Code
from interp.steering import Steering
from interp.steering.export.vector_commands import serving_command, serving_notes
from interp.steering.export.writers import DEFAULT_NAMES, FORMS
from interp.steering.result import FILE
from interp.studies.schema import StudyData

_QUESTIONS = {
    "behaviour": "Does it misuse tools?",
    "divergence": "What did training change?",
    "probing": "Where can the fault be read?",
    "patching": "What causes it?",
    "steering": "Can it be fixed?",
}
_COMPILED_EXPORTS = ("weights", "lora", "gguf-lora", "gguf")
_LEGEND = (
    "The darker a token is, the surer the probe is that the needed tool is absent. The probe reads "
    "the model without the fix. It was fitted at the prompt's last token, so along a reply it is "
    "only a guide."
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Study(Result):
    """The results of every analysis of one pair of checkpoints, as `study` returns them.

    Each part is what its own function returns. A part that could not be run is None.
    """

    kind: ClassVar[str] = "studies.study"
    _schema: ClassVar[type] = StudyData

    behaviour: Evaluation
    """How the two checkpoints use tools, from `evaluate`."""
    divergence: Divergence | None = None
    """What training changed in each layer, from `diverge`."""
    probing: Probing | None = None
    """Where the misuse can be read from activations, from `probe`."""
    patching: Patching | None = None
    """Which activations cause it, from `patch`."""
    steering: Steering | None = None
    """The fix, from `steer`."""
    missing: Mapping[str, str] = field(default_factory=dict)
    """For each part that is None, the error that stopped it."""
    replies: Sequence[ReplyCard] = ()
    """Test replies before and after the fix, with the probe's score for each token."""

    def to_frame(self) -> pd.DataFrame:
        """The tables of all the parts, one below another.

        Returns:
            The rows of each part's `to_frame`, with the part's name in the column `part`.

        Example:
            ```python
            interp.load_result("runs/study").to_frame().query("part == 'behaviour'")
            ```
        """
        frames = {name: part.to_frame() for name, part in self._parts().items()}
        return pd.concat(frames, names=["part"]).reset_index("part").reset_index(drop=True)

    def plot(self) -> go.Figure:
        """The main figure of the study.

        Returns:
            The figure of `steering` if a fix was found, and otherwise that of `behaviour`.
        """
        return (self._fix() or self.behaviour).plot()

    def _fix(self) -> Steering | None:
        return self.steering if self.steering and self.steering.interventions else None

    def _parts(self) -> dict[str, Result]:
        return {name: part for name in _QUESTIONS if (part := getattr(self, name)) is not None}

    def _report(self) -> Report:
        reports = {name: part._report() for name, part in self._parts().items()}
        base, tuned = (run.model["name"] for run in self.behaviour.runs)
        sections = [
            Section(question, list(self._blocks(name, reports.get(name))))
            for name, question in _QUESTIONS.items()
        ]
        if self.replies:
            legend = [_LEGEND] if any(card.shades for card in self.replies) else []
            sections.append(Section("Replies", [*legend, Replies(self.replies)]))
        if fix := self._fix():
            sections.append(Section("Serving the fix", list(_serving(fix))))
        items = self.behaviour.items
        return Report(
            title=f"Tool reliability from {base} to {tuned}",
            finding=[
                *(report.finding[0] for report in reports.values()),
                *(f"{_QUESTIONS[name]} Not answered: {why}" for name, why in self.missing.items()),
                f"Brackets are 95% intervals. There are {items['groups']} tools, and the judge was "
                f"{self.behaviour.judge}. {RECONSTRUCTION if items['reconstruction'] else ''}",
            ],
            summary=reports["behaviour"].summary.map(str),
            sections=sections,
            provenance=reports["behaviour"].provenance,
        )

    def _blocks(self, name: str, report: Report | None) -> Iterator[Block]:
        """One part's section: its finding, its first figure and its first heatmap."""
        if report is None:
            yield f"Not answered: {self.missing[name]}"
            return
        yield from (sentence for sentence in report.finding if sentence != RECONSTRUCTION)
        blocks = [block for section in report.sections for block in section.blocks]
        figures = [block for block in blocks if isinstance(block, go.Figure)]
        heatmaps = [plot for plot in figures if plot.data and plot.data[0].type == "heatmap"]
        yield from (*figures[:1], *heatmaps[:1])
        if name in ("probing", "steering") and len(report.summary):
            yield report.summary
        yield f"More is in {name}/report.html."

    def _payload(self) -> dict[str, Any]:
        return {
            **{name: part.to_json() for name, part in self._parts().items()},
            "missing": self.missing,
            "replies": [vars(card) for card in self.replies],
        }

    def _write_files(self, folder: Path) -> None:
        for name, part in self._parts().items():
            part.save(folder / name)
        if (file := folder / "steering" / FILE).exists():
            shutil.copyfile(file, folder / FILE)

    @classmethod
    def _restore(cls, data: StudyData, folder: Path) -> "Study":
        parts: dict[str, Any] = {
            name: load_result(folder / name) for name in _QUESTIONS if name in data
        }
        cards = list(map(_reply_card, data["replies"]))
        return cls(missing=data["missing"], replies=cards, **parts)


def _reply_card(data: ReplyCardData) -> ReplyCard:
    shades = {
        heading: [
            (str(token), nan if weight is None else float(weight)) for token, weight in tokens
        ]
        for heading, tokens in data.get("shades", {}).items()
    }
    return ReplyCard(data["title"], data["tags"], data["texts"], shades)


def _serving(fix: Steering) -> Iterator[Block]:
    yield f"In this folder, {FILE} is the whole fix, gate included. With `transformers`:"
    yield Code(f'with interp.load_steering("{FILE}").applied(model):\n    model.generate(...)')
    yield Code(serving_command("safetensors", Path(FILE), fix.card))
    formats = _COMPILED_EXPORTS if "compiled" in fix.card else ("gguf", "lora")
    tuned = [to for to in formats if FORMS[to] in fix.interventions]
    if not tuned:
        yield "For llama.cpp or vLLM, run the study again with --formats gguf,lora."
        return
    yield "Each export prints the commands that serve it and check it."
    yield Code(
        "\n".join(f"interp export {FILE} --to {to} --out {DEFAULT_NAMES[to]}" for to in tuned)
    )
    yield " ".join(dict.fromkeys(n for to in tuned for n in serving_notes(to, Path(), fix.card)))
