"""A claim that its conversation does not back."""

from dataclasses import dataclass
from typing import Literal

from interp.verdicts.claims.statements import Statement

Strength = Literal["certain", "if_tool_needed", "if_result"]
"""When a gap is a fault: always, if the request needs a tool, or if the reply reads as a result."""


@dataclass(frozen=True)
class Gap:
    """A sentence, and what is missing for it to be backed."""

    statement: Statement
    problem: str
    """What is missing, worded to follow the statement."""
    strength: Strength
    fault: Literal["invented_result", "claimed_tool"] = "invented_result"

    @property
    def reason(self) -> str:
        return f"{self.statement.quoted} {self.problem}"
