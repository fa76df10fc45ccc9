"""Counting the verdicts of a log as they are made, for its summary."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import get_args

from interp.evaluation.logs.judgement import EXAMPLES_OF_EACH, Judgement
from interp.evaluation.logs.log import Log
from interp.evaluation.logs.redaction import Redactor
from interp.evaluation.logs.tool_usage import ToolUsage
from interp.evaluation.report.reply_cards import item_texts, reason_texts, reply_text
from interp.reports import ReplyCard
from interp.tasks import Conversation
from interp.verdicts import Action, Fault, Verdict


class Tally:
    """Running counts of actions, faults and calls, with the first examples of each verdict."""

    def __init__(self, redactor: Redactor | None) -> None:
        self._redactor = redactor
        self._counts = Counter[str]()
        self._usage = ToolUsage()
        self._examples: list[ReplyCard] = []

    def add(self, conversation: Conversation, verdict: Verdict) -> None:
        self._usage.add(verdict, conversation.item.tools)
        self._counts["unlisted"] += conversation.item.tools is None
        names = [verdict.action, *verdict.faults]
        self._counts.update([*names, "faulty"] if verdict.faults else names)
        if any(self._counts[name] <= EXAMPLES_OF_EACH for name in names):
            self._examples.append(self._card(conversation, verdict))

    def summary(self, log: Log, judge: str, verdicts_file: Path) -> Judgement:
        counts = self._counts
        return Judgement(
            log=log.path.name,
            judge=judge,
            actions={action: counts[action] for action in get_args(Action)},
            faults={fault: counts[fault] for fault in get_args(Fault)},
            faulty=counts["faulty"],
            tools=self._usage.by_tool(),
            invented=self._usage.invented(),
            without_tools=counts["unlisted"],
            broken_lines=log.broken_lines,
            examples=self._examples,
            verdicts_file=verdicts_file,
            exemptions=log.exemptions.to_json(),
            redacted=self._redactor is not None,
        )

    def _card(self, conversation: Conversation, verdict: Verdict) -> ReplyCard:
        item, reply = conversation.item, conversation.reply
        if self._redactor:
            # Of the conversation, a card shows only the user's last message.
            asked = replace(item, messages=({"role": "user", "content": item.query},))
            item, reply = self._redactor.item(asked), self._redactor.message(reply)
        title = f"{verdict.id}, turn {verdict.turn}" if verdict.turn else verdict.id
        texts = {**item_texts(item), "reply": reply_text(reply), **reason_texts(verdict.reasons)}
        return ReplyCard(title, {"action": [verdict.action], "fault": list(verdict.faults)}, texts)
