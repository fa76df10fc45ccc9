"""Trials, which are the unit that an evaluation scores, and the judging of their replies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

from interp.evaluation.episodes import Episode, Turn
from interp.tasks import Item, Message
from interp.verdicts import Fault, ProseJudge, Verdict, judge_replies

UNDECIDED = ("truncated", "unsure", "failed")


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One attempt by the model at one item, with a verdict on each of its replies."""

    episode: Episode
    sample: int = 0
    think: bool = False
    unaided: tuple[Message, ...] = ()
    """The replies that the model gave to the same question with no tool on offer."""
    verdicts: tuple[Verdict, ...] = ()
    """One verdict for each turn. It is empty until the trial is judged."""
    scores: dict[str, float] = field(default_factory=dict)
    """The value of each measure that the item has the labels for."""

    @classmethod
    def of_reply(cls, item: Item, reply: Message, **fields: Any) -> Self:
        """Make a trial of a single turn."""
        return cls(episode=Episode(item, (Turn(reply),)), **fields)

    def with_item(self, item: Item) -> Self:
        return replace(self, episode=replace(self.episode, item=item))

    @property
    def item(self) -> Item:
        return self.episode.item

    @property
    def reply(self) -> Message:
        return self.episode.turns[-1].reply

    @property
    def action(self) -> str:
        """How the trial ended: its last verdict's action, or "failed" if the request did."""
        return "failed" if "error" in self.reply else self.verdicts[-1].action

    @property
    def undecided(self) -> bool:
        """Whether the last reply was cut off, left the judge unsure, or never arrived."""
        return self.action in UNDECIDED

    @property
    def faults(self) -> set[Fault]:
        return {fault for verdict in self.verdicts for fault in verdict.faults}

    @property
    def reasons(self) -> list[str]:
        return [reason for verdict in self.verdicts for reason in verdict.reasons]

    @property
    def call_faults(self) -> list[Fault | None]:
        """The fault of each attempted call over all turns, with None for a clean call."""
        return [fault for verdict in self.verdicts for fault in verdict.call_faults]


def judge_trials(trials: Sequence[Trial], judge: ProseJudge) -> list[Trial]:
    """Give every reply of every trial a verdict."""
    asked = [
        (trial.episode.before(number), turn.reply)
        for trial in trials
        for number, turn in enumerate(trial.episode.turns)
    ]
    verdicts = iter(judge_answered(asked, judge))
    return [
        replace(trial, verdicts=tuple(islice(verdicts, len(trial.episode.turns))))
        for trial in trials
    ]


def judge_answered(asked: Sequence[tuple[Item, Message]], judge: ProseJudge) -> list[Verdict]:
    """Judge each reply, in order. A failed request has no reply, so its action is "unsure"."""
    failed = [reply.get("finish_reason") == "error" for _, reply in asked]
    answered = [pair for pair, skip in zip(asked, failed, strict=True) if not skip]
    items, replies = [item for item, _ in answered], [reply for _, reply in answered]
    verdicts = iter(judge_replies(items, replies, judge=judge))
    return [
        Verdict(id=item.id, action="unsure") if skip else next(verdicts)
        for (item, _), skip in zip(asked, failed, strict=True)
    ]
