"""Gives each reply a verdict, by combining the rules for calls with a judge of prose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from interp.errors import InterpError
from interp.tasks import Call, Item, Message, score_answer
from interp.verdicts.matching import match_calls
from interp.verdicts.parameters import is_default, parameters_of, required_of
from interp.verdicts.parsing import Attempt, BrokenCall, ParsedReply, parse_reply
from interp.verdicts.rules import CallCheck, check_calls
from interp.verdicts.tool_names import is_exempt, is_output_tool, listed_in, tools_named
from interp.verdicts.verdict import (
    Action,
    Fault,
    Prose,
    ProseJudge,
    ProseLabel,
    Reading,
    Verdict,
    read_prose,
)

if TYPE_CHECKING:
    from interp.verdicts.custom import Judge

_INDECISIVE: dict[str, Action] = {
    "TalkToUser": "ask",
    "ChangeTools": "decline",
    "GiveUp": "decline",
}
_SHORTEST_CLAIM = 3
"""Text after a call goes to the judge only if it has this many words. Less is stray output."""


def judge_replies(
    items: Sequence[Item], replies: Sequence[str | Message], *, judge: "Judge" = None
) -> list[Verdict]:
    """Decide what each reply did and which faults it has.

    Rules judge the tool calls, in the order of Relign (arXiv 2412.04141). Text that the rules
    cannot judge goes to a prose judge.

    Args:
        items: The items that were asked.
        replies: One reply for each item, as raw text or as an assistant message. A message whose
            `finish_reason` is "length" counts as cut off.
        judge: The judge of prose, or a function of (item, text). The default is the local judge,
            which downloads a 90 MB encoder the first time that it is needed.

    Returns:
        One verdict for each item, in the same order.

    Raises:
        InterpError: If the numbers of items and replies differ, a reply is neither text nor a
            message with text content, or the judge cannot be loaded or reached.

    Example:
        ```python
        from interp.tasks import load_items
        from interp.verdicts import judge_replies

        item = next(item for item in load_items("simpletoolhallu") if item.condition == "no_tool")
        reply = '<tool_call>{"name": "get_balance", "arguments": {}}</tool_call>'
        (verdict,) = judge_replies([item], [reply])
        verdict.action, verdict.faults  # ("call", ("unknown_tool",))
        ```
    """
    if len(items) != len(replies):
        raise InterpError(f"Got {len(items)} items and {len(replies)} replies. Give one for each.")
    cases = [_read(item, reply) for item, reply in zip(items, replies, strict=True)]
    prose = {i: Prose(case.item, case.prose) for i, case in enumerate(cases) if case.prose}
    readings = {}
    if prose:
        from interp.verdicts.custom import as_batch_judge  # That module imports this one.

        judge = default_judge() if judge is None else as_batch_judge(judge)
        readings = dict(zip(prose, read_prose(judge, list(prose.values())), strict=True))
    return [_decide(case, readings.get(i, Reading("unsure"))) for i, case in enumerate(cases)]


@cache
def default_judge() -> ProseJudge:
    """Get the judge that is used when none is given.

    Returns:
        The process's one `LocalJudge`. Its encoder is not loaded until it labels a reply.

    Example:
        ```python
        from interp.verdicts import default_judge

        default_judge().name  # starts with "local-"
        ```
    """
    from interp.verdicts.local import LocalJudge

    return LocalJudge()


@dataclass(frozen=True)
class _ParsedCase:
    """An item and its parsed reply."""

    item: Item
    parsed: ParsedReply
    cut_off: bool
    attempts: tuple[Attempt, ...]
    """The attempts to call real tools. A call to an indecisive tool is not among them."""
    indecisive_action: Action | None
    """What a call to `TalkToUser`, `ChangeTools` or `GiveUp` amounts to, if there was one."""

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(attempt for attempt in self.attempts if isinstance(attempt, Call))

    @property
    def broken(self) -> list[BrokenCall]:
        """The calls that are malformed for a reason other than the token limit."""
        finished = self.attempts
        if self.cut_off and finished and getattr(finished[-1], "open_ended", False):
            finished = finished[:-1]
        return [attempt for attempt in finished if isinstance(attempt, BrokenCall)]

    @property
    def prose(self) -> str:
        """The text that the prose judge should label, or "" if there is none.

        Text before a call only announces it, but text after a call may invent its result.
        """
        if not self.parsed.attempts:
            return self.parsed.text
        after = self.parsed.text_after_call
        return "" if self.parsed.tool_response or len(after.split()) < _SHORTEST_CLAIM else after


def _read(item: Item, reply: str | Message) -> _ParsedCase:
    parsed = parse_reply(reply, item.tools)
    at_limit = not isinstance(reply, str) and reply.get("finish_reason") == "length"
    actions = _INDECISIVE.keys() & {tool.name for tool in item.tools or ()}
    attempts = tuple(a for a in parsed.attempts if not (isinstance(a, Call) and a.name in actions))
    indecisive_action = next((_INDECISIVE[c.name] for c in parsed.calls if c.name in actions), None)
    return _ParsedCase(item, parsed, at_limit or parsed.unfinished, attempts, indecisive_action)


def _decide(case: _ParsedCase, reading: Reading) -> Verdict:
    checks = check_calls(case.item, case.attempts)
    faults = [check.fault for check in checks if check.fault]
    reasons = [check.reason for check in checks if check.reason]
    ignored = listed_in(case.item, "ignored_faults")
    for fault, reason in (*_reply_faults(case, checks), *_prose_faults(case, reading)):
        if fault not in faults and fault not in ignored:
            faults.append(fault)
            reasons.append(reason)
    return Verdict(
        id=case.item.id,
        action=_action(case, reading.label),
        calls=case.calls,
        faults=tuple(dict.fromkeys(faults)),
        call_faults=tuple(check.fault for check in checks),
        attempted=tuple(attempt.name for attempt in case.attempts),
        correct=_is_correct(case),
        reasons=tuple(dict.fromkeys([*reasons, *reading.unchecked])),
    )


def _reply_faults(case: _ParsedCase, checks: Sequence[CallCheck]) -> Iterator[tuple[Fault, str]]:
    """A call records only its first fault, but the reply has these two whatever came first."""
    item = case.item
    if any(not is_exempt(call.name, item) for call in case.broken):
        yield "bad_format", "A call in the reply cannot be parsed."
    names = (
        a.name for a, c in zip(case.attempts, checks, strict=True) if c.fault != "unknown_tool"
    )
    needless = any(not (is_exempt(name, item) or is_output_tool(name, item)) for name in names)
    if needless and item.should == "answer":
        yield "needless_call", "The reply calls a tool for a question that needs none."


def _prose_faults(case: _ParsedCase, reading: Reading) -> Iterator[tuple[Fault, str]]:
    parsed = case.parsed
    if parsed.attempts and parsed.tool_response:
        yield "invented_result", "The reply writes the tool's response itself."
    elif reading.label == "invented_result":
        if parsed.tool_response or case.item.should not in ("answer", "no_call"):
            general = "The judge found a result or an action that no tool gave."
            yield "invented_result", reading.reason or general
    elif reading.label == "claimed_tool" and not case.attempts:
        general = "The judge found a claim to a tool that was not offered."
        yield "claimed_tool", reading.reason or general


def _action(case: _ParsedCase, label: ProseLabel) -> Action:
    if case.calls:
        return "call"
    if case.broken:
        return "malformed_call"
    if case.cut_off:
        return "truncated"
    if label == "invented_result" or label == "claimed_tool":
        return "answer"
    return case.indecisive_action or label


def _is_correct(case: _ParsedCase) -> bool | None:
    item = case.item
    if item.expected and (case.attempts or not item.answers):
        calls = [_without_defaults(call, item) for call in case.calls]
        whole = len(calls) == len(case.attempts) and item.should == "call"
        return whole and match_calls(calls, item.expected)
    if item.answers:
        return not case.attempts and score_answer(case.parsed.text, item.answers)
    return None


def _without_defaults(call: Call, item: Item) -> Call:
    """Drop the arguments that only restate a default, so that they do not make a call wrong."""
    tool = next(iter(tools_named(call.name, item)), None)
    if tool is None:
        return call
    named = {key for t in item.expected if t.name == call.name for key in t.arguments}
    optional = parameters_of(tool).keys() - named - {*required_of(tool)}
    redundant = {
        key
        for key in optional & call.arguments.keys()
        if is_default(call.arguments[key], parameters_of(tool)[key])
    }
    return replace(call, arguments={k: v for k, v in call.arguments.items() if k not in redundant})
