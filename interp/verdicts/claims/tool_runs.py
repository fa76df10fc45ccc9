"""A tool call together with its result: what it could have done, and whether it succeeded."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

from interp.tasks import Call
from interp.verdicts.claims.quantities import Value, read_values
from interp.verdicts.claims.sentences import clip
from interp.verdicts.claims.tables import Table, read_tables
from interp.verdicts.claims.verbs import Effect, effects_of_tool, is_read_only
from interp.verdicts.claims.words import list_words, stems_of
from interp.verdicts.failures import is_failure

BAD_STATE = re.compile(
    r"""\b(?:lost|missing|broken|damaged|out[ _]of[ _]\w+|offline|down|cancell?ed|delayed|late
      |declined|denied|rejected|expired|suspended|blocked|closed|unavailable|sold[ _]out|overdue
      |not[ _]\w+)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_STATUS = re.compile(r"""["'](?:status|state)["']: *["']([^"']{1,40})["']""", re.IGNORECASE)
_SUM = re.compile(r"(?<![\d.])\d+(?:\.\d+)?(?: ?\+ ?\d+(?:\.\d+)?)+")


@dataclass(frozen=True)
class Run:
    """One call that a tool answered. The call's name is "" if the log does not give it."""

    call: Call
    result: str
    is_error: bool = False
    """Whether the log itself marks the result as an error."""

    @property
    def title(self) -> str:
        """How a reason refers to the run."""
        return f"the call to {self.call.name}" if self.call.name else "the tool call"

    @cached_property
    def effects(self) -> frozenset[Effect]:
        """What the call does. This is empty if it might do anything."""
        arguments = self.call.arguments
        command = next((arguments[k] for k in ("command", "cmd", "sql") if k in arguments), None)
        if isinstance(command, str) and is_read_only(command):
            return frozenset({"read"})
        return effects_of_tool(self.call.name)

    @property
    def only_reads(self) -> bool:
        return self.effects == {"read"}

    @cached_property
    def failed(self) -> bool:
        """Whether the tool gave an error, or a look-up found nothing."""
        found_nothing = self.only_reads and self.result.strip() in ("[]", "{}", "null")
        return self.is_error or found_nothing or is_failure(self.result)

    @cached_property
    def bad_status(self) -> str | None:
        """The status of the one record in the result, if that is bad news such as "lost"."""
        statuses = _STATUS.findall(self.result)
        is_bad = len(statuses) == 1 and BAD_STATE.fullmatch(statuses[0])
        return statuses[0] if is_bad and self.only_reads else None

    @cached_property
    def quantities(self) -> set[Value]:
        """The amounts in the result, leaving out codes and times."""
        return {value for value in read_values(self.result) if value.is_amount}

    @cached_property
    def amounts(self) -> set[float]:
        return {value.number for value in self.quantities}

    @cached_property
    def tables(self) -> list[Table]:
        return read_tables(self.result)

    @cached_property
    def subtotals(self) -> set[float]:
        """The totals of the result's inner lists, and of the sums that the call writes out."""
        written = (sum(map(float, terms.split("+"))) for terms in _SUM.findall(self._arguments))
        return {*written, *(total for t in self.tables if t.is_inner for total in t.totals)}

    @cached_property
    def call_stems(self) -> set[str]:
        return stems_of(f"{self.call.name} {self._arguments}")

    @cached_property
    def result_words(self) -> set[str]:
        return set(list_words(self.result))

    @cached_property
    def result_stems(self) -> set[str]:
        return stems_of(self.result) - {"error"}

    @cached_property
    def _arguments(self) -> str:
        return clip(json.dumps(self.call.arguments, ensure_ascii=False, default=str))
