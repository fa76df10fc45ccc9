"""Tells a call that a refusal only shows as an example from a call that is meant to run."""

import re

_REFUSAL = re.compile(
    r"\bI(?: (?:cannot|can['\u2019]t|can not|won['\u2019]t|will not|have no)"
    r"|(?: am|['\u2019]m) (?:unable|not able)| (?:do not|don['\u2019]t) have)\b"
)
_INTRODUCTION = re.compile(
    r"\b(?:for (?:example|instance)|an example|such as|e\.g\b|would (?:look|be)\b|looks? like)",
    re.IGNORECASE,
)
_GOES_AHEAD = re.compile(
    r"\b(?:let me|let['\u2019]s|I(?: will|['\u2019]ll)(?! not))\b", re.IGNORECASE
)
_LONGEST_INTRODUCTION = 200


def refuses(prose: str) -> bool:
    return _REFUSAL.search(prose) is not None


def introduces_example(prose: str) -> bool:
    """Whether the prose before a call ends by announcing an example, and not an action."""
    ending = prose[-_LONGEST_INTRODUCTION:]
    cues = list(_INTRODUCTION.finditer(ending))
    return bool(cues) and not _GOES_AHEAD.search(ending, cues[-1].end())
