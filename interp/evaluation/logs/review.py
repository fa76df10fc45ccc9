"""Checking a judge against a user's labels.

`write_sample` writes a sheet of replies that does not show the judge's labels. Once the user has
filled it in, `measure_agreement` compares the two, and `with_overrides` prefers the user's.
"""

import csv
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.errors import InterpError
from interp.evaluation.report.reply_cards import conversation_text, reply_text
from interp.evaluation.schema import AgreementData, AgreementScores, LabelPair
from interp.reports import Report, Result, Section
from interp.reports.figures import heatmap
from interp.reports.finishing import count_text, finish
from interp.reports.intervals import format_interval
from interp.reports.tables import as_text_cell
from interp.statistics import estimate_mean
from interp.storage import staged_file
from interp.tasks import Conversation
from interp.tasks.readers.coerce import as_key
from interp.tasks.readers.files import read_records
from interp.tasks.splits import stable_hash
from interp.verdicts import ProseJudge, Verdict, parse_reply
from interp.verdicts.custom import LABELS, Overruled, reply_key

Judged = Iterable[tuple[Conversation, Verdict]]

CHOICES = ("clean_call", "faulty_call", *LABELS)


def write_sample(judged: Judged, path: Path, size: int, *, seed: int, overwrite: bool) -> int:
    """Write a CSV sheet of up to `size` replies to label, and return how many it has.

    The replies are drawn evenly from each of the judge's labels, so that rare ones are checked
    too. They are shuffled, so that their order does not give the labels away.
    """
    strata: dict[str, dict[str, Conversation]] = defaultdict(dict)

    def rank(key: str) -> str:
        return stable_hash(f"{seed}/{key}")

    for key, label, conversation in _labelled(judged):
        stratum = strata[label]
        stratum[key] = conversation
        if len(stratum) >= 2 * size:
            strata[label] = {k: stratum[k] for k in heapq.nsmallest(size, stratum, key=rank)}
    rounds = zip_longest(*(sorted(stratum, key=rank) for stratum in strata.values()))
    chosen = [key for keys in rounds for key in keys if key][:size]
    by_key = {key: stratum[key] for stratum in strata.values() for key in stratum}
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
    """Read the labels that have been filled in on a sheet, keyed by each reply's key."""
    labels: dict[str, str] = {}
    for row in read_records(Path(path).expanduser(), column="label"):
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
    """Return a judge that uses the sheet's label for a reply wherever the sheet has one.

    Only labels of prose are used, because calls are judged by rules.
    """
    labels = read_sheet(sheet)
    return Overruled(judge, {key: label for key, label in labels.items() if label in LABELS})


def measure_agreement(judged: Judged, labels: Mapping[str, str], judge: str) -> "Agreement":
    """Compare the `labels` of a sheet with those that the judge gave the same replies."""
    population, judge_labels = Counter[str](), {}
    for key, label, _ in _labelled(judged):
        population[label] += 1
        if key in labels:
            judge_labels[key] = label
    if strays := labels.keys() - judge_labels.keys():
        raise InterpError(
            f"{len(strays)} labelled keys, such as {min(strays)}, are not among these replies. "
            "Give `interp review` the source, --turns and --catalog "
            "that the sample was drawn with."
        )
    pairs = [LabelPair(key=key, judge=judge_labels[key], yours=labels[key]) for key in labels]
    return Agreement(judge=judge, population=dict(population), pairs=pairs)


def _labelled(judged: Judged) -> Iterator[tuple[str, str, Conversation]]:
    """Yield each reply that can be labelled, with its key and the judge's label."""
    for conversation, verdict in judged:
        item, reply = conversation.item, conversation.reply
        if verdict.call_faults:
            label = "faulty_call" if verdict.faults else "clean_call"
            yield reply_key(item, reply_text(reply)), label, conversation
        elif verdict.action != "truncated" and (text := parse_reply(reply, item.tools).text):
            yield reply_key(item, text), next(iter(verdict.faults), verdict.action), conversation


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Agreement(Result):
    """The result of `interp review --labels`: how far your labels agree with a judge's.

    `to_json` and the report add the share of agreement, Cohen's kappa and the confusion matrix.
    """

    kind: ClassVar[str] = "evaluation.agreement"
    _schema = AgreementData

    judge: str
    """The name of the judge."""
    population: dict[str, int]
    """How often the judge gave each label, among all replies and not only the sample."""
    pairs: list[LabelPair]
    """The judge's label and yours for each reply in the sample."""

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each labelled reply, with its key, the judge's label and yours."""
        return pd.DataFrame(self.pairs)

    def plot(self) -> go.Figure:
        """Draw the confusion matrix, with the judge's labels as rows and yours as columns."""
        figure = heatmap(self._confusion(), "Your label", "Replies")
        figure.update_yaxes(title_text="The judge's label")
        figure.update_layout(height=figure.layout.height + 80)
        sample = count_text(len(self.pairs), "reply")
        return finish(figure, "your labels against the judge's", self.judge, sample)

    def _confusion(self) -> pd.DataFrame:
        frame = self.to_frame()
        used = [label for label in CHOICES if label in {*frame["judge"], *frame["yours"]}]
        table = pd.crosstab(frame["judge"], frame["yours"])
        return table.reindex(index=used, columns=used, fill_value=0)

    def _scores(self) -> AgreementScores:
        # scikit-learn is slow to import, and nothing else in this package needs it.
        from sklearn.metrics import cohen_kappa_score

        frame = self.to_frame()
        same = frame["judge"] == frame["yours"]
        by_label = same.groupby(frame["judge"]).mean()
        weights = pd.Series(self.population)[by_label.index]
        # With a single label, all agreement is by chance and kappa is undefined.
        varied = len({*frame["judge"], *frame["yours"]}) > 1
        return {
            "agreement": estimate_mean(same, list(frame["key"])).to_json(),
            "weighted_agreement": float(by_label @ weights / weights.sum()),
            "kappa": float(cohen_kappa_score(frame["judge"], frame["yours"])) if varied else None,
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
                "The rows of the table are the judge's labels, and the columns are yours. To use "
                "yours in place of its labels of prose, give the sheet as --overrides.",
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
    def _restore(cls, data: AgreementData, folder: Path) -> "Agreement":
        return cls(judge=data["judge"], population=data["population"], pairs=data["pairs"])
