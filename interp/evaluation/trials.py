"""One try at one item, with the verdict on each of its replies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

from interp.evaluation.episodes import Episode, Turn
from interp.tasks import Item, Message
from interp.verdicts import Fault, ProseJudge, Verdict, judge_replies


@dataclass(frozen=True, kw_only=True)
class Trial:
    episode: Episode
    sample: int = 0
    think: bool = False
    unaided: tuple[Message, ...] = ()
    """Samples of the same question with no tool on offer."""
    verdicts: tuple[Verdict, ...] = ()
    scores: dict[str, float] = field(default_factory=dict)
    """The value of each measure that the item has the labels for."""

    @classmethod
    def of_reply(cls, item: Item, reply: Message, **fields: Any) -> Self:
        return cls(episode=Episode(item, (Turn(reply),)), **fields)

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
        return self.action in ("truncated", "unsure", "failed")

    @property
    def faults(self) -> set[Fault]:
        return {fault for verdict in self.verdicts for fault in verdict.faults}

    @property
    def call_faults(self) -> list[Fault | None]:
        """One entry for each attempted call, over all turns."""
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
    """Verdicts in order. A failed request said nothing, so its verdict is `unsure`."""
    failed = [reply.get("finish_reason") == "error" for _, reply in asked]
    answered = [pair for pair, skip in zip(asked, failed, strict=True) if not skip]
    items, replies = [item for item, _ in answered], [reply for _, reply in answered]
    verdicts = iter(judge_replies(items, replies, judge=judge))
    return [
        Verdict(id=item.id, action="unsure") if skip else next(verdicts)
        for (item, _), skip in zip(asked, failed, strict=True)
    ]
