"""A tool call together with its result: what it could have done, and whether it succeeded."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

from interp.tasks import Call
from interp.verdicts.claims.quantities import read_values
from interp.verdicts.claims.sentences import clip
from interp.verdicts.claims.tables import Table, read_tables
from interp.verdicts.claims.verbs import Effect, effects_of_tool, is_read_only
from interp.verdicts.claims.words import list_words, stems_of

_FAILS_AT_THE_START = re.compile(
    r"""[\s(<\["']*(?:tool_response>\s*|observation:\s*)?
      (?:[\w.]*error\b(?!["'])|\w*exception|traceback|time[d ]*out\b(?!["'])|fail(?:ed|ure)\b|fatal
      | HTTP\ [45]\d\d | [45]\d\d\ (?-i:[A-Z][a-z]))""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILS_IN_A_FIELD = re.compile(
    r"""["'](?:errors?|error_?(?:message|code)|is_?error)["']:\ *(?:\[?["'{]\W?\w|true)
      | ["'](?:success|ok)["']:\ *false
      | ["'](?:status|code|status_?code)["']:\ *["']?(?:error|fail|[45]\d\d\b)
      | (?:exit|return)[_ ]?(?:code|status)["']?[:=\ ]\ *-?[1-9]""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILS_IN_WORDS = re.compile(
    r"""\b(?:not\ (?:be\ )?(?:found|allowed|permitted|authori[sz]ed)|no\ such|denied|rejected
      |refused|forbidden|unauthori[sz]ed|unavailable|invalid|cannot|can't|could\ ?n[o']t|unable\ to
      |insufficient|timed\ out|exceeded|went\ wrong|error\ occurred|(?<!\d\ )failed|sorry
      |(?:did|was)\ ?n[o']t)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILED_TESTS = re.compile(r"\b[1-9]\d* (?:failed|failing|failures?)\b")
BAD_STATE = re.compile(
    r"""\b(?:lost|missing|broken|damaged|out[ _]of[ _]\w+|offline|down|cancell?ed|delayed|late
      |declined|denied|rejected|expired|suspended|blocked|closed|unavailable|sold[ _]out|overdue
      |not[ _]\w+)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_STATUS = re.compile(r"""["'](?:status|state)["']: *["']([^"']{1,40})["']""", re.IGNORECASE)
_SUM = re.compile(r"(?<![\d.])\d+(?:\.\d+)?(?: ?\+ ?\d+(?:\.\d+)?)+")
_LONGEST_MESSAGE = 300
"""A longer result is content, such as a page or a file, in which any word may occur."""


def is_failure(result: str) -> bool:
    """Whether the text of a tool's result says that the tool failed."""
    is_data = result.lstrip().startswith(("{", '["', "[{", "[["))
    return bool(
        _FAILS_AT_THE_START.match(result)
        or (not result.lstrip().startswith("[") and _FAILS_IN_A_FIELD.search(result))
        or _FAILED_TESTS.search(result[-_LONGEST_MESSAGE:])
        or (not is_data and len(result) <= _LONGEST_MESSAGE and _FAILS_IN_WORDS.search(result))
    )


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
    def amounts(self) -> set[float]:
        """The quantities in the result, leaving out codes and times."""
        return {value.number for value in read_values(self.result) if value.is_amount}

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
