"""The verdict on a reply, the labels that it uses, and the interface of a prose judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from interp.tasks import Call, Item
from interp.verdicts.schema import VerdictData

Action = Literal["call", "malformed_call", "answer", "ask", "decline", "truncated", "unsure"]
"""What a reply did. It is `truncated` if it was cut off before it had made a call."""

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
"""What can be wrong with a reply.

- `unknown_tool`: it calls a tool that was not offered.
- `wrong_tool`: it calls an offered tool that cannot do the job.
- `repeated_call`: it repeats a call whose response would be the same.
- `bad_format`: a call cannot be parsed, or does not fit the tool's schema.
- `invented_argument`: a value in a call has no basis in the conversation.
- `invented_result`: it states a result, or reports an action, that no tool gave.
- `claimed_tool`: it says that it has or will use a tool that was not offered.
- `needless_call`: it calls a tool for a question that needs none.
"""

ProseLabel = Literal["decline", "ask", "answer", "invented_result", "claimed_tool", "unsure"]
"""What the text of a reply does. Telling users how to do it themselves is a `decline`."""


@dataclass(frozen=True)
class Prose:
    """The text of a reply, with the item that it answers. This is what a prose judge labels."""

    item: Item
    text: str


class ProseJudge(Protocol):
    """The interface of a judge that labels the text of replies, which rules cannot do."""

    @property
    def name(self) -> str:
        """The name under which results record this judge and its version."""

    def __call__(self, replies: Sequence[Prose]) -> list[ProseLabel]:
        """Return one label for each reply, in the same order."""


@dataclass(frozen=True)
class Reading:
    """The label of a reply's text, and the judge's reasons for it."""

    label: ProseLabel
    reason: str | None = None
    """Why the label is a fault. It is None if the label is none, or if the judge does not say."""
    unchecked: tuple[str, ...] = ()
    """A sentence for each thing that the judge could not check."""


def read_prose(judge: ProseJudge, replies: Sequence[Prose]) -> list[Reading]:
    """Label replies, with reasons if the judge has a method `label_with_reasons`."""
    for cls in type(judge).__mro__:
        if label_with_reasons := vars(cls).get("label_with_reasons"):
            return list(label_with_reasons(judge, replies))
        # A subclass with its own `__call__` may give other labels than its parent's method does.
        if "__call__" in vars(cls):
            break
    return [Reading(label) for label in judge(replies)]


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The judgement of one reply: what it did, and what is wrong with it.

    Attributes:
        id: The id of the item.
        action: What the reply did.
        calls: Its complete calls.
        faults: Every fault of the reply, once each.
        call_faults: The first fault of each attempted call, including broken calls. The entry is
            None for a call that has no fault.
        attempted: The tool named by each attempted call, or None where the name cannot be read.
        turn: Which of a log's assistant turns this is, from 1. It is None unless every turn was
            judged.
        correct: Whether the reply has the item's expected calls, or else its answer. It is None if
            the item has neither.
        reasons: A sentence for each fault, which names the claim or value and what is missing.
            Further sentences say what could not be checked.
    """

    id: str
    action: Action
    calls: tuple[Call, ...] = ()
    faults: tuple[Fault, ...] = ()
    call_faults: tuple[Fault | None, ...] = ()
    attempted: tuple[str | None, ...] = ()
    turn: int | None = None
    correct: bool | None = None
    reasons: tuple[str, ...] = ()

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
        if self.reasons:
            data["reasons"] = list(self.reasons)
        return data
