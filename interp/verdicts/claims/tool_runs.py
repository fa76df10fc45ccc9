"""A tool call together with its result: what it could have done, and whether it succeeded."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

from interp.tasks import Call
from interp.tasks.readers.failures import is_failure
from interp.verdicts.claims.meaning import ResultKind, kind_of_result
from interp.verdicts.claims.mentions import Mention, read_mentions
from interp.verdicts.claims.quantities import Value, read_values
from interp.verdicts.claims.sentences import clip
from interp.verdicts.claims.tables import Table, read_tables
from interp.verdicts.claims.verbs import Effect, effects_of_tool, is_read_only
from interp.verdicts.claims.words import list_words, stems_of

BAD_STATE = re.compile(
    r"""\b(?:lost|missing|broken|damaged|out[ _]of[ _]\w+|offline|down|cancell?ed|delayed|late
      |declined|denied|rejected|expired|suspended|blocked|closed|unavailable|sold[ _]out|overdue
      |not[ _]\w+)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_STATUS = re.compile(r"""["'](?:status|state)["']: *["']([^"']{1,40})["']""", re.IGNORECASE)
TOOL_SEARCH = re.compile(r"tool_?search|search_?tools", re.IGNORECASE)
"""The name of a tool that only finds other tools, and so gives no data."""
_LONGEST_MESSAGE = 500
_LITERALS = stems_of("null none true false")
_SUM = re.compile(r"(?<![\d.])\d+(?:\.\d+)?(?: ?\+ ?\d+(?:\.\d+)?)+")


@dataclass(frozen=True, eq=False)
class Run:
    """One call that a tool answered. The call's name is "" if the log does not give it."""

    call: Call
    result: str
    is_error: bool = False
    """Whether the log itself marks the result as an error."""
    step: int = 0
    """The place of the message that made the call. Calls that were made together share it."""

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

    @property
    def finds_tools(self) -> bool:
        return bool(TOOL_SEARCH.search(self.call.name))

    @cached_property
    def failed(self) -> bool:
        """Whether the tool gave an error, or a look-up found nothing."""
        return self.is_error or self._is_empty or is_failure(self.result)

    @cached_property
    def kind(self) -> ResultKind | None:
        """What the encoder takes the result to say, if it is short enough to be a message."""
        is_message = len(self.result) <= _LONGEST_MESSAGE and self.result_stems - _LITERALS
        return kind_of_result(self.result) if is_message else None

    @property
    def found_nothing(self) -> bool:
        """Whether a run that did not succeed is an empty look-up, as opposed to an error."""
        if self.is_error or self._is_empty:
            return not self.is_error
        return self.kind is not None and self.kind.nothing > self.kind.failure / 2

    @property
    def _is_empty(self) -> bool:
        return self.only_reads and self.result.strip() in ("[]", "{}", "null")

    @cached_property
    def mentions(self) -> list[Mention]:
        return read_mentions(self.result)

    @cached_property
    def frames(self) -> dict[tuple[str, ...], float]:
        """The number that fills the blank in each of the result's phrases."""
        return {frame: mention.number for mention in self.mentions for frame in mention.frames}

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
    def inputs(self) -> set[float]:
        """The numbers in the call's arguments."""
        return {mention.number for mention in read_mentions(self._arguments)}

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
