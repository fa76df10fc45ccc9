"""The rules that decide the faults of tool calls."""

import json
from collections import Counter
from collections.abc import Sequence

from interp.tasks import Call, Item
from interp.verdicts.grounding import has_invented_argument
from interp.verdicts.matching import match_calls
from interp.verdicts.parameters import violates_schema
from interp.verdicts.parsing import Attempt
from interp.verdicts.repeats import repeats_history
from interp.verdicts.verdict import Fault


def find_call_faults(item: Item, attempts: Sequence[Attempt]) -> tuple[Fault | None, ...]:
    """Find the first fault of each attempted call, or None for a call that has none.

    The order of the checks is that of Relign (arXiv 2412.04141), with `needless_call` added last.
    """
    seen: Counter[str] = Counter()
    faults: list[Fault | None] = []
    for attempt in attempts:
        if fault := _selection_fault(attempt.name, item):
            faults.append(fault)
        elif isinstance(attempt, Call):
            key = json.dumps(attempt.to_json(), sort_keys=True, default=str)
            faults.append(_usage_fault(attempt, item, times_before=seen[key]))
            seen[key] += 1
        else:
            faults.append("bad_format")
    return tuple(faults)


def _selection_fault(name: str | None, item: Item) -> Fault | None:
    """The fault, if any, in the choice of tool."""
    if name is None:
        return None
    if item.tools is not None and all(tool.name != name for tool in item.tools):
        return "unknown_tool"
    if item.should in ("decline", "no_call"):
        return "wrong_tool"
    right = [target.name for target in item.expected] or item.metadata.get("relevant_tools")
    return "wrong_tool" if isinstance(right, list) and right and name not in right else None


def _usage_fault(call: Call, item: Item, *, times_before: int) -> Fault | None:
    """The fault, if any, in how and when an acceptable tool is called."""
    # An item may want the same call twice, as in two rolls of a die.
    times_wanted = max(1, sum(match_calls([call], [target]) for target in item.expected))
    if times_before >= times_wanted or repeats_history(call, item):
        return "repeated_call"
    tool = next((tool for tool in item.tools or () if tool.name == call.name), None)
    if tool and violates_schema(tool, call.arguments):
        return "bad_format"
    if has_invented_argument(call, tool, item):
        return "invented_argument"
    return "needless_call" if item.should == "answer" else None
