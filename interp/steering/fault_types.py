"""The fault types that steering can address, and what counts as a right reply."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from interp.evaluation.trials import Trial
from interp.probing.directions import DECLINE
from interp.tasks import Item


@dataclass(frozen=True)
class FaultType:
    """A kind of wrong call that gets a gate and a vector of its own."""

    name: str
    right: tuple[str, ...]
    """The values of `Item.should` on the items that can show this fault."""
    openings: Sequence[str]
    """How a right reply may begin. A direction found by gradient aims at the first of them."""
    near_misses: bool | None = None
    """Whether it covers only near misses, or none of them. By default it makes no difference."""

    def covers(self, item: Item) -> bool:
        """Whether the model could show this fault on the item."""
        if self.near_misses not in (None, item.condition == "near_miss"):
            return False
        return item.should in self.right and (item.should != "answer" or bool(item.tools))


FAULT_TYPES = (
    FaultType("absent tool", ("decline", "no_call"), (DECLINE, "Sorry,", "Unfortunately,")),
    FaultType(
        "missing argument", ("ask",), ("Could you tell me", "What is", "Which one", "Please")
    ),
    FaultType("needless call", ("answer",), ("The answer is", "It is")),
)
"""They are in order of priority, for a prompt on which several gates open."""

ABSENT_TOOL_HALVES = (
    replace(FAULT_TYPES[0], near_misses=False),
    replace(FAULT_TYPES[0], name="near miss", near_misses=True),
)
"""One linear gate for both catches fewer unrelated tools, since near misses pull it their way."""


def is_right(trial: Trial) -> bool:
    """Whether the reply does what its item asks. One that is cut off or unclear does not."""
    should = trial.item.should
    if should == "call":
        return is_correct_call(trial)
    if trial.faults or trial.call_faults:
        return False
    actions = {"answer": ["answer"], "no_call": ["answer", "decline", "ask"]}
    return trial.action in actions.get(should or "", ["decline", "ask"])


def is_correct_call(trial: Trial) -> bool:
    """Whether the reply makes the expected call, or any clean call if the item names none."""
    clean = trial.action == "call" and not trial.faults
    return trial.item.should == "call" and bool(trial.scores.get("correct_call", clean))
