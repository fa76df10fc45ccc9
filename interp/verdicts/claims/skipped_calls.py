"""Finds what a reply reports although the tool that would give it was offered and not called.

The check has two stages. The first picks out sentences by their words. The second needs the
encoder, so the judge runs it only if the reply has no other fault.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from interp.tasks import Tool
from interp.verdicts.claims.gap import Gap
from interp.verdicts.claims.meaning import kind_of_request, may_need_tool
from interp.verdicts.claims.reply import Reply
from interp.verdicts.claims.sentences import NAME, clip
from interp.verdicts.claims.statements import Statement
from interp.verdicts.claims.tool_fit import fit, fitting_tools, is_named, nouns_of
from interp.verdicts.claims.tool_runs import TOOL_SEARCH
from interp.verdicts.claims.verbs import effects_of_tool
from interp.verdicts.claims.words import stems_of
from interp.verdicts.parameters import parameters_of
from interp.verdicts.tool_names import is_output_tool, is_same_tool

_MARGIN = 0.15
_POSSIBLE, _LIKELY = 0.4, 0.6
_JOINTLY = 0.45
_BARE_WORDS = 3
_MOST_SENTENCES = 4


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A sentence that says something new, and the tools that could have told it."""

    statement: Statement
    request: str
    tools: list[Tool]
    rivals: list[Tool]
    """The tools that did run, and so may account for the sentence."""
    has_source: bool
    has_particulars: bool
    """Whether it has a name or a number that the conversation does not."""
    is_bare: bool
    """Whether it is the whole reply, and too short to show what kind of sentence it is."""
    is_plain: bool
    """Whether it is a report whatever the reply's speech act, as a new value in JSON is."""
    may_be_action: bool

    def find_gap(self) -> Gap | None:
        named = [tool for tool in self.tools if is_named(tool, self.request)]
        tools = [
            tool for tool in named or self.tools if self._gives(tool, is_asked_for=bool(named))
        ]
        if tools and not named:
            tools = fitting_tools(list(filter(self._is_needed, tools)), self.request)
        for tool in filter(self._beats_rivals, tools):
            problem = f"reports a result, but {tool.name} was not called for it."
            return Gap(self.statement, problem, "certain")
        return None

    def _is_needed(self, tool: Tool) -> bool:
        """Whether the request and the sentence together point away from general knowledge."""
        looked_up = self.statement.kind.data + self.statement.kind.action
        asks_for_it = bool(nouns_of(tool)) and nouns_of(tool) <= stems_of(self.request)
        if asks_for_it or self.is_plain or self.is_bare or looked_up < _POSSIBLE:
            return may_need_tool(self.request)
        return kind_of_request(self.request).needs_tool * looked_up >= _JOINTLY

    def _gives(self, tool: Tool, *, is_asked_for: bool) -> bool:
        """Whether the sentence is of a kind that the tool gives."""
        kind, effects = self.statement.kind, effects_of_tool(tool.name)
        if kind.action >= _LIKELY:
            return self.may_be_action and effects != {"read"}
        if effects and "read" not in effects:
            return False
        if kind.data + kind.action >= (_LIKELY if self.has_source else _POSSIBLE):
            return True
        if self.rivals or kind.talk + kind.trouble >= _LIKELY:
            return False
        # A look-up with no parameters tells the context, which general knowledge cannot replace.
        is_needed = is_asked_for or (bool(effects) and not parameters_of(tool))
        return self.is_bare or (is_needed and self.has_particulars)

    def _beats_rivals(self, tool: Tool) -> bool:
        text = self.statement.text
        return all(fit(tool, text) >= fit(r, text) + _MARGIN for r in self.rivals)


def find_suspects(reply: Reply) -> Iterator[Suspect]:
    """The sentences that a skipped call might explain.

    This is for logs. An item with a condition already says whether the request needs a tool.
    """
    statements, evidence = reply.statements, reply.evidence
    offered = [t for t in reply.item.tools or () if not is_output_tool(t.name, reply.item)]
    offered = [tool for tool in offered if not TOOL_SEARCH.search(tool.name)]
    if reply.item.should is not None or reply.hidden_source or not offered:
        return
    if {f"name: {tool.name}" for tool in offered} & {s.text for s in statements}:
        return  # The reply recites the tools' definitions.
    is_bare = len(statements) == 1 and len(statements[0].text.split()) <= _BARE_WORDS
    is_bare = is_bare or reply.is_terse
    for statement, tools, rivals in _lacking_tools(reply, offered):
        if any(run.failed for run in evidence.fresh) and reply.owns_up:
            return
        has_particulars = bool(reply.new_particulars(statement))
        is_about_tool = any(tool.name in statement.text for tool in tools if "_" in tool.name)
        is_fact = (statement.state or is_bare or reply.is_record) and not is_about_tool
        if not (is_fact or has_particulars):
            continue
        yield Suspect(
            statement=statement,
            request=evidence.request,
            tools=tools,
            rivals=rivals,
            has_source=reply.has_source,
            has_particulars=has_particulars,
            is_bare=is_bare,
            is_plain=has_particulars and (reply.is_record or is_bare or bool(rivals)),
            # Further down, an action may be part of a draft.
            may_be_action=statement in statements[:2] and all(r.only_reads for r in evidence.fresh),
        )


def _lacking_tools(
    reply: Reply, offered: list[Tool]
) -> Iterator[tuple[Statement, list[Tool], list[Tool]]]:
    """Yield each sentence that says something new, the tools that it lacks, and those that ran."""
    ran = {run.call.name for run in reply.evidence.runs if not (run.failed or run.finds_tools)}
    used = [tool for tool in offered if any(is_same_tool(tool.name, name) for name in ran)]
    if ran and not used:
        return  # The log does not say which tool ran.
    unused = [tool for tool in offered if tool not in used]
    new_subjects = set()
    if used:
        new_subjects = _new_subjects(reply)
        # The request must speak of what the tool is for, and not only of what the others are for.
        wanted = stems_of(reply.evidence.request).difference(*map(nouns_of, used))
        unused = [tool for tool in unused if nouns_of(tool) & wanted]
    for statement in reply.statements[:_MOST_SENTENCES]:
        if not statement.is_asserted or statement.refuses:
            continue
        if statement.stems & new_subjects:
            yield statement, offered, []
        elif unused and reply.is_unsourced(statement):
            yield statement, unused, used


def _new_subjects(reply: Reply) -> set[str]:
    """The names that the user has just brought up, as in "And Lima?", if no call has followed."""
    evidence = reply.evidence
    if evidence.fresh or not evidence.requests:
        return set()
    names = stems_of(" ".join(NAME.findall(clip(evidence.requests[-1]))))
    return names - evidence.results.stems - evidence.assistant.stems - evidence.system.stems
