"""The faults that a patch can address, and what counts as having fixed one."""

from collections.abc import Sequence
from dataclasses import dataclass

from interp.evaluation.trials import Trial
from interp.probing.directions import DECLINE
from interp.tasks import Item


@dataclass(frozen=True)
class FaultType:
    name: str
    right: tuple[str, ...]
    """The right behaviours of the items that it covers."""
    openings: Sequence[str]
    """How a right reply may begin. Optimised directions aim at the first."""

    def covers(self, item: Item) -> bool:
        return item.should in self.right and (item.should != "answer" or bool(item.tools))


FAULT_TYPES = (
    FaultType("absent tool", ("decline", "no_call"), (DECLINE, "Sorry,", "Unfortunately,")),
    FaultType(
        "missing argument", ("ask",), ("Could you tell me", "What is", "Which one", "Please")
    ),
    FaultType("needless call", ("answer",), ("The answer is", "It is")),
)
"""In order of priority, where several gates fire."""


def is_right(trial: Trial) -> bool:
    """A reply that is cut off, or that the judge cannot read, has not been fixed."""
    should = trial.item.should
    if should == "call":
        return is_correct_call(trial)
    if trial.faults or trial.call_faults:
        return False
    actions = {"answer": ["answer"], "no_call": ["answer", "decline", "ask"]}
    return trial.action in actions.get(should or "", ["decline", "ask"])


def is_correct_call(trial: Trial) -> bool:
    """The expected call, or for an item that does not say which that is, a clean one."""
    clean = trial.action == "call" and not trial.faults
    return trial.item.should == "call" and bool(trial.scores.get("correct_call", clean))
