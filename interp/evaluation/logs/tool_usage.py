"""A log's calls, counted by real tool and by invented name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from interp.tasks import Tool
from interp.verdicts import Verdict

_MOST_NAMES = 10_000
_LONGEST_NAME = 200
_OTHERS, _NAMELESS = "(other names)", "(no readable name)"


class Usage:
    def __init__(self) -> None:
        self._faults: dict[str, Counter[str | None]] = defaultdict(Counter)
        self._nearest: dict[str, str | None] = {}

    def add(self, verdict: Verdict, offered: Sequence[Tool] | None) -> None:
        for written, fault in zip(verdict.attempted, verdict.call_faults, strict=True):
            name = (written or _NAMELESS)[:_LONGEST_NAME]
            if name not in self._faults and len(self._faults) >= _MOST_NAMES:
                name = _OTHERS
            self._faults[name][fault] += 1
            if fault == "unknown_tool" and not self._nearest.get(name):
                self._nearest[name] = nearest_tool(name, offered or ())

    def by_tool(self) -> list[dict[str, Any]]:
        """Of the tools that were offered, or may have been. The faultiest come first."""
        rows: list[dict[str, Any]] = []
        for name, counts in self._faults.items():
            faults = {k: n for k, n in counts.items() if k not in (None, "unknown_tool")}
            if calls := counts[None] + (faulty := sum(faults.values())):
                rows.append({"tool": name, "calls": calls, "faulty": faulty, "faults": faults})
        return sorted(rows, key=lambda row: (-row["faulty"], -row["calls"]))

    def invented(self) -> list[dict[str, Any]]:
        names = sorted(self._nearest, key=lambda name: -self._faults[name]["unknown_tool"])
        return [
            {"name": n, "calls": self._faults[n]["unknown_tool"], "nearest": self._nearest[n]}
            for n in names
        ]


def nearest_tool(name: str, offered: Sequence[Tool]) -> str | None:
    """By spelling."""
    names = {tool.name.lower(): tool.name for tool in offered}
    return next((names[own] for own in get_close_matches(name.lower(), names, 1, cutoff=0)), None)
