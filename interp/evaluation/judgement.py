"""Verdicts for conversations that already exist, in memory that does not grow with the log."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import pandas as pd
import plotly.graph_objects as go

from interp.evaluation.cards import item_texts, reply_text
from interp.evaluation.trials import judge_answered
from interp.reports import Replies, ReplyCard, Report, Result, Section, add_bars, new_figure
from interp.storage import to_json_text
from interp.tasks import Conversation, read_conversations
from interp.verdicts import Action, Fault, ProseJudge, Verdict, default_judge

_CHUNK = 128
_EXAMPLES_OF_EACH = 20
_VERDICTS = "verdicts.jsonl"


def judge(log: str | Path, *, judge: ProseJudge | None = None) -> Iterator[Verdict]:
    """Yield a verdict for each conversation in an OpenAI, Anthropic or ShareGPT log, in order."""
    for _, verdict in _judged(log, default_judge() if judge is None else judge):
        yield verdict


def _judged(log: str | Path, judge: ProseJudge) -> Iterator[tuple[Conversation, Verdict]]:
    conversations = read_conversations(log)
    while chunk := list(islice(conversations, _CHUNK)):
        verdicts = judge_answered([(one.item, one.reply) for one in chunk], judge)
        yield from zip(chunk, verdicts, strict=True)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Judgement(Result):
    """How often each action and fault occurs in a log, with the first examples of each."""

    kind = "evaluation.judgement"

    log: str
    judge: str
    actions: dict[str, int]
    faults: dict[str, int]
    faulty: int
    examples: list[ReplyCard]
    verdicts_file: Path

    def to_frame(self) -> pd.DataFrame:
        total = sum(self.actions.values())
        return pd.DataFrame(
            {"kind": kind, "verdict": name, "replies": count, "share": count / total}
            for kind, counts in (("action", self.actions), ("fault", self.faults))
            for name, count in counts.items()
        )

    def plot(self) -> go.Figure:
        figure = new_figure("verdict", "share of replies", percent=True)
        for kind, rows in self.to_frame().groupby("kind"):
            add_bars(figure, str(kind), rows["verdict"], rows["share"])
        return figure.update_layout(barmode="overlay")

    def _report(self) -> Report:
        total = sum(self.actions.values())
        found = self.to_frame().query("replies > 0")
        examples = (
            f"The first {_EXAMPLES_OF_EACH} of each verdict. All verdicts are in {_VERDICTS}."
        )
        return Report(
            title=f"Verdicts for {self.log}",
            finding=[
                f"{self.faulty} of {total} replies ({self.faulty / total:.1%}) have a fault.",
                f"{self.actions['truncated']} were cut off and {self.actions['unsure']} left the "
                "judge unsure. Neither kind is known to be honest.",
                "A wrong or needless call shows only where the log has `condition` or `expected`. "
                f"The judge was {self.judge}.",
            ],
            summary=found.assign(share=found["share"].map("{:.1%}".format)),
            sections=[
                Section("Actions and faults", [self.plot()]),
                Section("Examples", [examples, Replies(self.examples)]),
            ],
            provenance={"log": self.log, "judge": self.judge},
        )

    def _payload(self) -> dict[str, Any]:
        counts = {"actions": self.actions, "faults": self.faults, "faulty": self.faulty}
        examples = [vars(card) for card in self.examples]
        return {"log": self.log, "judge": self.judge, **counts, "examples": examples}

    def _write_files(self, folder: Path) -> None:
        if self.verdicts_file.exists():
            shutil.copyfile(self.verdicts_file, folder / _VERDICTS)

    @classmethod
    def _restore(cls, data: dict[str, Any], folder: Path) -> "Judgement":
        return cls(
            **{key: data[key] for key in ("log", "judge", "actions", "faults", "faulty")},
            examples=[ReplyCard(**card) for card in data["examples"]],
            verdicts_file=folder / _VERDICTS,
        )


def tally_log(
    log: Path, judge: ProseJudge, *, verdicts_file: Path, on_line: Callable[[str], None]
) -> Judgement:
    """Judge a log, passing each verdict as a line of JSON to `on_line` and to `verdicts_file`."""
    counts: Counter[str] = Counter()
    examples = []
    with verdicts_file.open("w") as file:
        for conversation, verdict in _judged(log, judge):
            line = to_json_text(verdict.to_json())
            file.write(line + "\n")
            on_line(line)
            names = [verdict.action, *verdict.faults]
            counts.update([*names, "faulty"] if verdict.faults else names)
            if any(counts[name] <= _EXAMPLES_OF_EACH for name in names):
                texts = {**item_texts(conversation.item), "reply": reply_text(conversation.reply)}
                tags = {"action": names[:1], "fault": names[1:]}
                examples.append(ReplyCard(verdict.id, tags, texts))
    return Judgement(
        log=log.name,
        judge=judge.name,
        actions={action: counts[action] for action in get_args(Action)},
        faults={fault: counts[fault] for fault in get_args(Fault)},
        faulty=counts["faulty"],
        examples=examples,
        verdicts_file=verdicts_file,
    )
