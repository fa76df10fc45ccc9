"""Judging the conversations in a log. It is read in chunks, so it may be larger than memory."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import pandas as pd
import plotly.graph_objects as go

from interp.errors import InterpError, warn
from interp.evaluation.logs.tool_usage import ToolUsage
from interp.evaluation.report.reply_cards import item_texts, reply_text
from interp.evaluation.schema import InventedName, JudgementData, ToolCalls
from interp.evaluation.trials import judge_answered
from interp.reports import Replies, ReplyCard, Report, Result, Section, add_bars, new_figure
from interp.storage import to_json_text
from interp.tasks import Conversation, read_conversations
from interp.tasks.readers.catalog import read_catalog, read_system_prompt
from interp.tasks.readers.logs import Turns
from interp.tasks.readers.streaming import OnBroken, refuse
from interp.verdicts import Action, Fault, Judge, ProseJudge, Verdict, as_judge

_CHUNK = 128
_EXAMPLES_OF_EACH = 20
_NAMED_IN_THE_FINDING = 5
_VERDICTS = "verdicts.jsonl"


def judge(
    log: str | Path,
    *,
    turns: Turns = "last",
    catalog: str | Path | None = None,
    judge: Judge = None,
) -> Iterator[Verdict]:
    """Yield a verdict for each conversation in an OpenAI, Anthropic or ShareGPT log, in order.

    A line that cannot be read gives a warning, and the rest is still judged.

    Args:
        log: The path of the log.
        turns: Which assistant turns to judge. "last" judges the last one of each conversation, and
            "all" judges every one against the messages before it.
        catalog: A file of the tools that were offered, for conversations that do not list them.
        judge: What labels the prose in replies: a `ProseJudge`, or a function of (item, text).
            The default is the local judge.

    Returns:
        An iterator of verdicts, which reads the log as it goes.

    Raises:
        InterpError: During iteration, if the log or the catalog cannot be read at all.

    Example:
        ```python
        for verdict in interp.judge("logs.jsonl", turns="all", catalog="tools.json"):
            if verdict.faults:
                print(verdict.id, verdict.turn, verdict.faults)
        ```
    """
    source = Log(Path(log), turns=turns, catalog=catalog, on_broken=lambda error: warn(str(error)))
    for _, verdict in source.judged(as_judge(judge)):
        yield verdict


@dataclass(frozen=True)
class Log:
    """A log file, with optional files of the tools and the system prompt that it leaves out."""

    path: Path
    _: KW_ONLY
    turns: Turns = "last"
    catalog: str | Path | None = None
    system: str | Path | None = None
    on_broken: OnBroken = refuse

    def judged(self, judge: ProseJudge) -> Iterator[tuple[Conversation, Verdict]]:
        conversations = self._conversations()
        while chunk := list(islice(conversations, _CHUNK)):
            asked = [(conversation.item, conversation.reply) for conversation in chunk]
            verdicts = judge_answered(asked, judge)
            for conversation, verdict in zip(chunk, verdicts, strict=True):
                yield conversation, replace(verdict, turn=conversation.turn)

    def _conversations(self) -> Iterator[Conversation]:
        tools = read_catalog(self.catalog) if self.catalog else None
        system = self.system and read_system_prompt(self.system)
        for conversation in read_conversations(
            self.path, turns=self.turns, catalog=tools, on_broken=self.on_broken
        ):
            item = conversation.item
            if system and item.messages[0]["role"] != "system":
                yield replace(conversation, item=item.with_system(str(system)))
            else:
                yield conversation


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
        for kind, rows in self.to_frame().groupby("kind"):
            add_bars(figure, str(kind), rows["verdict"], rows["share"])
        return figure.update_layout(barmode="overlay")

    def _report(self) -> Report:
        total = sum(self.actions.values())
        occurring = self.to_frame().query("replies > 0")
        examples = (
            f"The first {_EXAMPLES_OF_EACH} of each verdict. All verdicts are in {_VERDICTS}."
        )
        tools = [
            {**row, "faults": ", ".join(f"{n} {fault}" for fault, n in row["faults"].items())}
            for row in self.tools
        ]
        return Report(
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

    def _payload(self) -> dict[str, Any]:
        examples = [vars(card) for card in self.examples]
        return {**super()._payload(), "examples": examples}

    def _write_files(self, folder: Path) -> None:
        if self.verdicts_file.exists():
            shutil.copyfile(self.verdicts_file, folder / _VERDICTS)

    @classmethod
    def _read_files(cls, folder: Path) -> dict[str, Any]:
        return {"verdicts_file": folder / _VERDICTS}

    @classmethod
    def _restore(cls, data: Any, folder: Path) -> Result:
        examples = [ReplyCard(**card) for card in data["examples"]]
        return super()._restore({**data, "examples": examples}, folder)


def tally_log(
    log: Log, judge: ProseJudge, *, verdicts_file: Path, on_line: Callable[[str], None]
) -> Judgement:
    """Judge a log, passing each verdict as a line of JSON to `on_line` and to `verdicts_file`."""
    counts: Counter[str] = Counter()
    examples, usage = [], ToolUsage()

    def on_broken(error: InterpError) -> None:
        counts["broken"] += 1
        log.on_broken(error)

    with verdicts_file.open("w") as file:
        for conversation, verdict in replace(log, on_broken=on_broken).judged(judge):
            line = to_json_text(verdict.to_json())
            file.write(line + "\n")
            on_line(line)
            usage.add(verdict, conversation.item.tools)
            counts["unlisted"] += conversation.item.tools is None
            names = [verdict.action, *verdict.faults]
            counts.update([*names, "faulty"] if verdict.faults else names)
            if any(counts[name] <= _EXAMPLES_OF_EACH for name in names):
                examples.append(_card(conversation, verdict))
    return Judgement(
        log=log.path.name,
        judge=judge.name,
        actions={action: counts[action] for action in get_args(Action)},
        faults={fault: counts[fault] for fault in get_args(Fault)},
        faulty=counts["faulty"],
        tools=usage.by_tool(),
        invented=usage.invented(),
        without_tools=counts["unlisted"],
        broken_lines=counts["broken"],
        examples=examples,
        verdicts_file=verdicts_file,
    )


def _card(conversation: Conversation, verdict: Verdict) -> ReplyCard:
    title = f"{verdict.id}, turn {verdict.turn}" if verdict.turn else verdict.id
    texts = {**item_texts(conversation.item), "reply": reply_text(conversation.reply)}
    return ReplyCard(title, {"action": [verdict.action], "fault": list(verdict.faults)}, texts)
