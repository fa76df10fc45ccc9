"""Counting the calls in a log for each real tool and each invented name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from interp.evaluation.schema import InventedName, ToolCalls
from interp.tasks import Tool
from interp.verdicts import Verdict

_MOST_NAMES = 10_000
_LONGEST_NAME = 200
_OTHERS, _NAMELESS = "(other names)", "(no readable name)"


class ToolUsage:
    """A running count of calls and their faults, by the name that was called."""

    def __init__(self) -> None:
        self._faults: dict[str, Counter[str | None]] = defaultdict(Counter)
        self._nearest: dict[str, str | None] = {}

    def add(self, verdict: Verdict, offered: Sequence[Tool] | None) -> None:
        for written, fault in zip(verdict.attempted, verdict.call_faults, strict=True):
            # pandas cannot hold the lone surrogate that half a character leaves in a name.
            name = (written or _NAMELESS)[:_LONGEST_NAME].encode(errors="replace").decode()
            if name not in self._faults and len(self._faults) >= _MOST_NAMES:
                name = _OTHERS
            self._faults[name][fault] += 1
            if fault == "unknown_tool" and not self._nearest.get(name):
                self._nearest[name] = nearest_tool(name, offered or ())

    def by_tool(self) -> list[ToolCalls]:
        """List the tools that were offered, or may have been, with the most faulty calls first."""
        rows: list[ToolCalls] = []
        for name, counts in self._faults.items():
            faults = {k: n for k, n in counts.items() if k is not None and k != "unknown_tool"}
            if calls := counts[None] + (faulty := sum(faults.values())):
                rows.append({"tool": name, "calls": calls, "faulty": faulty, "faults": faults})
        return sorted(rows, key=lambda row: (-row["faulty"], -row["calls"]))

    def invented(self) -> list[InventedName]:
        """List the names that were called but not offered, with the most called first."""
        names = sorted(self._nearest, key=lambda name: -self._faults[name]["unknown_tool"])
        return [
            {"name": n, "calls": self._faults[n]["unknown_tool"], "nearest": self._nearest[n]}
            for n in names
        ]


def nearest_tool(name: str, offered: Sequence[Tool]) -> str | None:
    """Return the name of the offered tool that is spelt most like `name`."""
    names = {tool.name.lower(): tool.name for tool in offered}
    matches = get_close_matches(name.lower(), names, 1, cutoff=0)
    return names[matches[0]] if matches else None
