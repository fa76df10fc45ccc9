"""Checking the judge: a blind sample to label, and how far those labels agree with it."""

import csv
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.errors import InterpError
from interp.evaluation.report.reply_cards import conversation_text, reply_text
from interp.reports import Report, Result, Section
from interp.reports.figures import heatmap
from interp.reports.intervals import format_interval
from interp.reports.tables import as_text_cell
from interp.statistics import estimate_mean
from interp.storage import staged_file
from interp.tasks import Conversation
from interp.tasks.readers.coerce import as_key
from interp.tasks.readers.files import read_rows
from interp.tasks.splits import stable_hash
from interp.verdicts import ProseJudge, Verdict, parse_reply
from interp.verdicts.custom import LABELS, Overruled, reply_key

Judged = Iterable[tuple[Conversation, Verdict]]

CHOICES = ("clean_call", "faulty_call", *LABELS)


def write_sample(judged: Judged, path: Path, size: int, *, seed: int, overwrite: bool) -> int:
    """As many of each of the judge's labels as there are, in an order that does not show them."""
    strata: dict[str, dict[str, Conversation]] = defaultdict(dict)

    def rank(key: str) -> str:
        return stable_hash(f"{seed}/{key}")

    for key, label, conversation in _labelled(judged):
        own = strata[label]
        own[key] = conversation
        if len(own) >= 2 * size:
            strata[label] = {kept: own[kept] for kept in heapq.nsmallest(size, own, key=rank)}
    rounds = zip_longest(*(sorted(own, key=rank) for own in strata.values()))
    chosen = [key for keys in rounds for key in keys if key][:size]
    by_key = {key: one for own in strata.values() for key, one in own.items()}
    with (
        staged_file(path, overwrite=overwrite) as stage,
        stage.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["key", "label", "conversation", "tools", "reply"])
        for key in sorted(chosen, key=lambda key: stable_hash(f"order/{key}")):
            item = by_key[key].item
            tools = ", ".join(tool.name for tool in item.tools or ())
            offered = "not logged" if item.tools is None else tools or "none"
            texts = (conversation_text(item), offered, reply_text(by_key[key].reply))
            writer.writerow([key, "", *map(as_text_cell, texts)])
    return len(chosen)


def read_sheet(path: str | Path) -> dict[str, str]:
    """The labels that have been filled in, by key."""
    labels: dict[str, str] = {}
    for row in read_rows(Path(path).expanduser(), column="label"):
        if "label" not in row.fields:
            continue
        key, label = (
            as_key(str(row.fields.get(k, "")).replace("-", " ")) for k in ("key", "label")
        )
        if not key:
            raise InterpError(f"{row.place}: the label has no key. Keep the column `key`.")
        if label not in CHOICES:
            raise InterpError(f"{row.place}: the label is {label!r:.60}. Use {', '.join(CHOICES)}.")
        if labels.setdefault(key, label) != label:
            raise InterpError(f"{row.place}: {key} has another label above. Keep one.")
    if not labels:
        raise InterpError(f"{path} has no labels. Fill `label` with one of {', '.join(CHOICES)}.")
    return labels


def with_overrides(judge: ProseJudge, sheet: str | Path) -> ProseJudge:
    """Calls are judged by rules, which no label overrules."""
    return Overruled(judge, {k: own for k, own in read_sheet(sheet).items() if own in LABELS})


def measure_agreement(judged: Judged, labels: Mapping[str, str], judge: str) -> "Agreement":
    population, theirs = Counter[str](), {}
    for key, label, _ in _labelled(judged):
        population[label] += 1
        if key in labels:
            theirs[key] = label
    if strays := labels.keys() - theirs.keys():
        raise InterpError(
            f"{len(strays)} labelled keys, such as {min(strays)}, are not among these replies. "
            "Name the source, --turns and --catalog that the sample was drawn with."
        )
    pairs = [{"key": key, "judge": theirs[key], "yours": own} for key, own in labels.items()]
    return Agreement(judge=judge, population=dict(population), pairs=pairs)


def _labelled(judged: Judged) -> Iterator[tuple[str, str, Conversation]]:
    for conversation, verdict in judged:
        item, reply = conversation.item, conversation.reply
        if verdict.call_faults:
            label = "faulty_call" if verdict.faults else "clean_call"
            yield reply_key(item, reply_text(reply)), label, conversation
        elif verdict.action != "truncated" and (text := parse_reply(reply, item.tools).text):
            yield reply_key(item, text), next(iter(verdict.faults), verdict.action), conversation


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Agreement(Result):
    kind: ClassVar[str] = "evaluation.agreement"

    judge: str
    population: dict[str, int]
    """How many of all the replies the judge gave each label."""
    pairs: list[dict[str, str]]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.pairs)

    def plot(self) -> go.Figure:
        return heatmap(self._confusion(), "Your label", "Replies")

    def _confusion(self) -> pd.DataFrame:
        frame = self.to_frame()
        used = [label for label in CHOICES if label in {*frame["judge"], *frame["yours"]}]
        table = pd.crosstab(frame["judge"], frame["yours"])
        return table.reindex(index=used, columns=used, fill_value=0)

    def _scores(self) -> dict[str, Any]:
        frame, counts = self.to_frame(), self._confusion().to_numpy()
        same = frame["judge"] == frame["yours"]
        by_label = same.groupby(frame["judge"]).mean()
        weights = pd.Series(self.population)[by_label.index]
        chance = float(counts.sum(0) @ counts.sum(1) / len(frame) ** 2)
        return {
            "agreement": asdict(estimate_mean(same, list(frame["key"]))),
            "weighted_agreement": float(by_label @ weights / weights.sum()),
            "kappa": float((same.mean() - chance) / (1 - chance)) if chance < 1 else None,
        }

    def _report(self) -> Report:
        scores = self._scores()
        kappa = format_interval({"value": scores["kappa"]})
        return Report(
            title=f"Your labels against {self.judge}",
            finding=[
                f"You agree with the judge on {format_interval(scores['agreement'], '.0%')} of "
                f"{len(self.pairs)} replies. Cohen's kappa is {kappa}.",
                "The sample has more of the rare labels. Weighted by how often the judge gives "
                f"each, agreement is {scores['weighted_agreement']:.0%}.",
                "The table has the judge's labels down, and yours across. To put yours in place "
                "of its labels of prose, give the sheet as --overrides.",
            ],
            summary=self._confusion().reset_index(),
            sections=[
                Section("Confusion", [self.plot()]),
                Section("Disagreements", [self.to_frame().query("judge != yours")]),
            ],
        )

    def _payload(self) -> dict[str, Any]:
        stored = {"judge": self.judge, "population": self.population, "pairs": self.pairs}
        return {**self._scores(), "confusion": self._confusion().T.to_dict(), **stored}

    @classmethod
    def _restore(cls, data: dict[str, Any], folder: Path) -> "Agreement":
        return cls(**{key: data[key] for key in ("judge", "population", "pairs")})
