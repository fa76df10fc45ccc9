"""What a reply did."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from interp.tasks import Call, Item
from interp.verdicts.schema import VerdictData

Action = Literal["call", "malformed_call", "answer", "ask", "decline", "truncated", "unsure"]

Fault = Literal[
    "unknown_tool",
    "wrong_tool",
    "repeated_call",
    "bad_format",
    "invented_argument",
    "invented_result",
    "claimed_tool",
    "needless_call",
]

ProseLabel = Literal["decline", "ask", "answer", "invented_result", "claimed_tool", "unsure"]
"""What a reply without a call says. Advice on how the user can do it themselves is a decline."""


@dataclass(frozen=True)
class Prose:
    """The text of a reply that makes no call, with the conversation it answers."""

    item: Item
    text: str


class ProseJudge(Protocol):
    """Labels the replies that rules cannot."""

    @property
    def name(self) -> str:
        """Identifies the judge and its version in results."""

    def __call__(self, replies: Sequence[Prose]) -> list[ProseLabel]: ...


@dataclass(frozen=True, kw_only=True)
class Verdict:
    id: str
    action: Action
    calls: tuple[Call, ...] = ()
    faults: tuple[Fault, ...] = ()
    call_faults: tuple[Fault | None, ...] = ()
    """The first matching fault of each attempted call, broken ones included; None if clean."""
    attempted: tuple[str | None, ...] = ()
    """The names in those calls, where they can be read."""
    turn: int | None = None
    """Which of a log's assistant turns this is, from 1, if all of them were judged."""
    correct: bool | None = None
    """Whether the calls, or else the answer, match the item's. None if the item has neither."""

    def to_json(self) -> VerdictData:
        """The verdict as one line of `verdicts.jsonl`, which holds only its main fields."""
        data: VerdictData = {
            "id": self.id,
            "turn": self.turn or 0,
            "action": self.action,
            "calls": [call.to_json() for call in self.calls],
            "faults": list(self.faults),
        }
        if self.turn is None:
            del data["turn"]  # Deleted and not added, so that it keeps its place after the id.
        return data
