"""The shape of the dict in which a verdict is stored."""

from typing import NotRequired

from typing_extensions import TypedDict

from interp.tasks.schema import CallData


class VerdictData(TypedDict):
    """One line of `verdicts.jsonl`, as `Verdict.to_json` returns it."""

    id: str
    """The id of the item or logged conversation."""
    turn: NotRequired[int]
    """Which assistant turn was judged, from 1. It is present only if every turn was judged."""
    action: str
    """One of the values of `Action`."""
    calls: list[CallData]
    faults: list[str]
    """Values of `Fault`."""
    reasons: NotRequired[list[str]]
    """Why each fault was given, and what could not be checked. It is absent if there is none."""
