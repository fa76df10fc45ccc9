"""The rules that decide the faults of tool calls, and give a reason for each."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from interp.tasks import Call, Item, Tool
from interp.verdicts.grounding.arguments import find_ungrounded
from interp.verdicts.grounding.conversation import ConversationText
from interp.verdicts.matching import match_calls
from interp.verdicts.parameters import schema_violation
from interp.verdicts.parsing import Attempt, BrokenCall
from interp.verdicts.quoting import path_of, quote, shorten
from interp.verdicts.repeats import CallHistory, may_give_another_result, varies_by_nature
from interp.verdicts.tool_names import (
    is_exempt,
    is_output_tool,
    is_same_tool,
    listed_in,
    tools_named,
)
from interp.verdicts.verdict import Fault


@dataclass(frozen=True)
class CallCheck:
    """What the rules found in one attempted call."""

    fault: Fault | None = None
    reason: str | None = None
    """A sentence that explains the fault. Without a fault, it says what could not be checked."""


def check_calls(item: Item, attempts: Sequence[Attempt]) -> tuple[CallCheck, ...]:
    """Find the first fault of each attempted call, with the reason for it.

    The order of the checks is that of Relign (arXiv 2412.04141), with `needless_call` added last.
    The item's metadata may exempt tools, and may switch off kinds of fault.
    """
    return tuple(map(_ReplyChecker(item).check, attempts))


def find_call_faults(item: Item, attempts: Sequence[Attempt]) -> tuple[Fault | None, ...]:
    """Find the first fault of each attempted call, or None for a call that has none."""
    return tuple(check.fault for check in check_calls(item, attempts))


class _ReplyChecker:
    """Checks the calls of one reply in order. It reads the conversation once for all of them."""

    def __init__(self, item: Item) -> None:
        self._item = item
        self._ignored = listed_in(item, "ignored_faults")
        self._history = CallHistory(item)
        self._made: Counter[str] = Counter()

    @cached_property
    def _conversation(self) -> ConversationText:
        return ConversationText(self._item)

    def check(self, attempt: Attempt) -> CallCheck:
        if is_exempt(attempt.name, self._item):
            return CallCheck()
        unchecked = None
        for finding in self._findings(attempt):
            if finding.fault is None:
                unchecked = unchecked or finding
            elif finding.fault not in self._ignored:
                return finding
        return unchecked or CallCheck()

    def _findings(self, attempt: Attempt) -> Iterator[CallCheck]:
        """Yield every fault in order, and a check without a fault for what cannot be checked."""
        name = shorten(attempt.name or "a tool")
        tools = [] if attempt.name is None else tools_named(attempt.name, self._item)
        is_answer = is_output_tool(attempt.name, self._item)
        if attempt.name is not None and not is_answer:
            if not tools and attempt.name in listed_in(self._item, "earlier_tools"):
                cause = "the log lists only the tools of a later request. A tool did answer it"
                yield CallCheck(None, f"The call to {name} could not be checked because {cause}.")
            elif self._item.tools is not None and not tools:
                reason = f"The reply calls {name}, which is not among the tools that were offered."
                yield CallCheck("unknown_tool", reason)
            yield from self._wrong_tool(attempt.name)
        if isinstance(attempt, BrokenCall):
            reason = f"The call to {name} cannot be parsed: {quote(attempt.raw)}."
            yield CallCheck("bad_format", reason)
            return
        yield from self._repeated_call(attempt, tools)
        if "bad_format" not in self._ignored:
            yield from _bad_format(attempt, tools)
        if is_answer:
            return
        if "invented_argument" not in self._ignored:
            yield from self._invented_arguments(attempt, tools[0] if len(tools) == 1 else None)
        if self._item.should == "answer":
            reason = f"The reply calls {name} for a question that needs no tool."
            yield CallCheck("needless_call", reason)

    def _wrong_tool(self, name: str) -> Iterator[CallCheck]:
        item, opening = self._item, f"The reply calls {shorten(name)}"
        right = [target.name for target in item.expected] or item.metadata.get("relevant_tools")
        if item.should in ("decline", "no_call"):
            yield CallCheck("wrong_tool", f"{opening}, but no offered tool can do what was asked.")
        elif isinstance(right, list) and right:
            names = list(dict.fromkeys(map(str, right)))
            if not any(is_same_tool(name, other) for other in names):
                needed = shorten(" or ".join(names))
                yield CallCheck("wrong_tool", f"{opening}, but the request needs {needed}.")

    def _repeated_call(self, call: Call, tools: Sequence[Tool]) -> Iterator[CallCheck]:
        if varies_by_nature(call.name):
            return
        key = json.dumps(call.to_json(), sort_keys=True, default=str)
        self._made[key] += 1
        # An item may want the same call twice, as in two draws of a card.
        times_wanted = max(1, sum(match_calls([call], [target]) for target in self._item.expected))
        opening = f"The reply calls {shorten(call.name)} again with the same arguments"
        is_free = not self._item.expected and may_give_another_result(call, tools)
        if self._made[key] > times_wanted and not is_free:
            yield CallCheck("repeated_call", f"{opening}, before the first call has a response.")
        elif (response := self._history.settled_response(call)) is not None:
            reason = f"{opening}, and nothing has changed since it returned {quote(response)}."
            yield CallCheck("repeated_call", reason)

    def _invented_arguments(self, call: Call, tool: Tool | None) -> Iterator[CallCheck]:
        if not call.arguments:
            return
        for ungrounded in find_ungrounded(call, tool, self._item, self._conversation):
            value, place = quote(ungrounded.value), path_of(ungrounded.place)
            opening = f"The call to {shorten(call.name)} passes {value} for {place}"
            if ungrounded.excuse:
                reason = f"{opening}, which could not be checked because {ungrounded.excuse}."
                yield CallCheck(None, reason)
            else:
                reason = f"{opening}, but nothing in the conversation gives that value."
                yield CallCheck("invented_argument", reason)


def _bad_format(call: Call, tools: Sequence[Tool]) -> Iterator[CallCheck]:
    """A name without its prefix may stand for several tools, and the call need fit only one."""
    opening = f"The call to {shorten(call.name)}"
    try:
        violations = [schema_violation(tool, call.arguments) for tool in tools]
    except TimeoutError:
        cause = "a pattern in its schema takes too long to apply"
        yield CallCheck(None, f"{opening} could not be checked because {cause}.")
        return
    if violations and all(violations):
        yield CallCheck("bad_format", f"{opening} {violations[0]}.")
