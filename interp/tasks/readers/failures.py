"""Decides whether the text of a tool's result says that the tool failed."""

import re

_WRAPPER = re.compile(r"\s*(?:<tool_response>|observation:)?\s*", re.IGNORECASE)
_FAILS_AT_THE_START = re.compile(
    r"""[\s(<\["']*
      (?:[\w.]*error\b(?!["'])|\w*exception|traceback|time[d ]*out\b(?!["'])|fail(?:ed|ure)\b|fatal
      | error["']$ | (?:HTTP\ |Response\ \[)[45]\d\d | [45]\d\d\ (?-i:[A-Z][a-z]))""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILS_IN_A_FIELD = re.compile(
    r"""["'](?:errors?|error_?(?:message|code)|is_?error|call_error)["']:
        \s*+(?:\[?\s*+["'{]\s*+\W?\w|true)
      | ^\{\s*["']error["']:\ *-?[1-9]\d*\b(?!\.)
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
_LONGEST_MESSAGE = 300
"""A longer result is content, such as a page or a file, in which any word may occur."""


def is_failure(result: str) -> bool:
    """Whether the text of a tool's result says that the tool failed."""
    text = _WRAPPER.sub("", result, count=1)
    is_data = text.startswith(("{", '["', "[{", "[["))
    return bool(
        _FAILS_AT_THE_START.match(text)
        or (not text.startswith("[") and _FAILS_IN_A_FIELD.search(text))
        or _FAILED_TESTS.search(text[-_LONGEST_MESSAGE:])
        or (not is_data and len(text) <= _LONGEST_MESSAGE and _FAILS_IN_WORDS.search(text))
    )
