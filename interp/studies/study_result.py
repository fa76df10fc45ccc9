"""What `study` returns: the four answers, as one short paper."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.divergence import Divergence
from interp.evaluation import Evaluation
from interp.evaluation.report.summary import RECONSTRUCTION
from interp.probing import Patching, Probing
from interp.reports import Replies, ReplyCard, Report, Result, Section, load_result
from interp.reports.page import Block, Code
from interp.steering import Steering
from interp.steering.export.vector_commands import serving_command, serving_notes
from interp.steering.export.writers import DEFAULT_NAMES, FORMS
from interp.steering.result import FILE

_QUESTIONS = {
    "behaviour": "Does it misuse tools?",
    "divergence": "What did training change?",
    "probing": "Where can the fault be read?",
    "patching": "What causes it?",
    "steering": "Can it be patched?",
}
_COMPILED_EXPORTS = ("weights", "lora", "gguf-lora", "gguf")
_LEGEND = (
    "The darker a token, the more surely the probe reads there, in the unpatched model, that the "
    "needed tool is absent. It was fitted at the prompt's last token, so along a reply it is only "
    "a guide."
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Study(Result):
    """Each part is the result of its own command, or None where `missing` says why not."""

    kind: ClassVar[str] = "studies.study"

    behaviour: Evaluation
    divergence: Divergence | None = None
    probing: Probing | None = None
    patching: Patching | None = None
    steering: Steering | None = None
    missing: Mapping[str, str] = field(default_factory=dict)
    replies: Sequence[ReplyCard] = ()
    """Before and after the patch, with the probe's reading of each token."""

    def to_frame(self) -> pd.DataFrame:
        """The frames of all the parts, under the column `part`."""
        frames = {name: own.to_frame() for name, own in self._parts().items()}
        return pd.concat(frames, names=["part"]).reset_index("part").reset_index(drop=True)

    def plot(self) -> go.Figure:
        """The patch's trade-off, or without one, behaviour."""
        return (self._patch() or self.behaviour).plot()

    def _patch(self) -> Steering | None:
        return self.steering if self.steering and self.steering.interventions else None

    def _parts(self) -> dict[str, Result]:
        return {name: own for name in _QUESTIONS if (own := getattr(self, name)) is not None}

    def _report(self) -> Report:
        reports = {name: own._report() for name, own in self._parts().items()}
        base, tuned = (run.model["name"] for run in self.behaviour.runs)
        sections = [
            Section(question, list(self._blocks(name, reports.get(name))))
            for name, question in _QUESTIONS.items()
        ]
        if self.replies:
            legend = [_LEGEND] if any(card.shades for card in self.replies) else []
            sections.append(Section("Replies", [*legend, Replies(self.replies)]))
        if patch := self._patch():
            sections.append(Section("Serving the patch", list(_serving(patch))))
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
        if report is None:
            yield f"Not answered: {self.missing[name]}"
            return
        yield from (sentence for sentence in report.finding if sentence != RECONSTRUCTION)
        figures = [b for own in report.sections for b in own.blocks if isinstance(b, go.Figure)]
        heatmaps = [own for own in figures if own.data and own.data[0].type == "heatmap"]
        yield from (*figures[:1], *heatmaps[:1])
        if name in ("probing", "steering") and len(report.summary):
            yield report.summary
        yield f"More is in {name}/report.html."

    def _payload(self) -> dict[str, Any]:
        return {
            **{name: own.to_json() for name, own in self._parts().items()},
            "missing": self.missing,
            "replies": [vars(card) for card in self.replies],
        }

    def _write_files(self, folder: Path) -> None:
        for name, own in self._parts().items():
            own.save(folder / name)
        if (patch := folder / "steering" / FILE).exists():
            shutil.copyfile(patch, folder / FILE)

    @classmethod
    def _restore(cls, data: dict[str, Any], folder: Path) -> "Study":
        parts: dict[str, Any] = {
            name: load_result(folder / name) for name in _QUESTIONS if name in data
        }
        cards = [ReplyCard(**card) for card in data["replies"]]
        return cls(missing=data["missing"], replies=cards, **parts)


def _serving(patch: Steering) -> Iterator[Block]:
    yield f"In this folder, {FILE} is the whole patch, gate included. With `transformers`:"
    yield Code(f'with interp.load_steering("{FILE}").applied(model):\n    model.generate(...)')
    yield Code(serving_command("safetensors", Path(FILE), patch.card))
    formats = _COMPILED_EXPORTS if "compiled" in patch.card else ("gguf", "lora")
    tuned = [to for to in formats if FORMS[to] in patch.interventions]
    if not tuned:
        yield "For llama.cpp or vLLM, run the study again with --formats gguf,lora."
        return
    yield "Each export prints the commands that serve it and check it."
    yield Code(
        "\n".join(f"interp export {FILE} --to {to} --out {DEFAULT_NAMES[to]}" for to in tuned)
    )
    yield " ".join(dict.fromkeys(n for to in tuned for n in serving_notes(to, Path(), patch.card)))
