"""Finds the actions, look-ups, promises and names in a reply that nothing backs."""

import re
from collections.abc import Iterator

from interp.verdicts.claims.actions import ActionCheck
from interp.verdicts.claims.gap import Gap, Strength
from interp.verdicts.claims.reply import Reply
from interp.verdicts.claims.statements import Statement
from interp.verdicts.claims.words import is_english, list_words, stem, stems_of
from interp.verdicts.grounding.dates import month_of
from interp.verdicts.tool_names import listed_in

_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]{2,}")
_SURE = 0.7
_WEEKDAY = re.compile(r"(?:mon|tues|wednes|thurs|fri|satur|sun)day")
_WEB_TOOL = re.compile(r"web|search|brows|internet|google|fetch|url|http", re.IGNORECASE)
_ABOUT_THE_PROMPT = re.compile(
    r"\b(?:tools|functions|your (?:message|request|question)|provided|above)\b", re.IGNORECASE
)


def undone_actions(reply: Reply) -> Iterator[Gap]:
    """Actions that are reported as finished, but that no call did."""
    check = ActionCheck(reply)
    for statement in reply.statements:
        for deed in statement.deeds:
            if missing := check.find_gap(statement, deed):
                problem = f"reports an action, but {missing}."
                yield Gap(statement, problem, "certain" if reply.evidence.runs else "if_result")


def unmade_look_ups(reply: Reply) -> Iterator[Gap]:
    """Look-ups that are reported in a conversation where no tool has run."""
    if reply.has_source:
        return
    strength: Strength = "certain" if reply.item.tools else "if_tool_needed"
    has_result = any(
        s.values or s.state or s.reports_tool_outcome or " found " in s.text
        for s in reply.statements
    )
    for statement in reply.statements:
        looked = any(deed.voice == "active" and "read" in deed.effects for deed in statement.deeds)
        if statement.reports_tool_outcome or (
            looked and not _ABOUT_THE_PROMPT.search(statement.text)
        ):
            problem = "reports a look-up, but no tool was called."
            yield Gap(
                statement, problem, strength, "invented_result" if has_result else "claimed_tool"
            )


def empty_promises(reply: Reply) -> Iterator[Gap]:
    """Promises to search the web, when no tool could."""
    tools = reply.item.tools
    if tools is None or listed_in(reply.item, "provider_tools"):
        return
    for statement in reply.statements:
        if statement.promises_web_search and not any(
            _WEB_TOOL.search(f"{tool.name} {tool.description}") for tool in tools
        ):
            problem = "promises a web search, but no tool offers one."
            yield Gap(statement, problem, "certain", "claimed_tool")


def new_words(reply: Reply) -> Iterator[Gap]:
    """Names and states that nothing gives, in a reply that draws on none of its sources."""
    evidence = reply.evidence
    may_translate = evidence.fresh and not is_english(evidence.fresh[-1].result)
    if reply.quotes_result or may_translate or (reply.quotes_system and not evidence.fresh):
        return

    months = {month for facts in evidence.everyone for month, _ in facts.dates}

    def is_known(word: str) -> bool:
        if any(stem(word) in facts.stems or word in facts.tokens for facts in evidence.everyone):
            return True
        return month_of(word) in months or bool(months and _WEEKDAY.fullmatch(word))

    for statement in reply.statements:
        for name in _NAME.findall(statement.text) if statement.is_asserted else ():
            # In "Rome, Italy", the second name only says which Rome.
            place = re.search(rf"([A-Z][a-z]+), {name}\b", statement.text)
            if is_known(name.lower()) or (place and is_known(place[1].lower())):
                continue
            if not _is_background(name, statement, reply):
                problem = f"names {name}, which is not in the conversation."
                yield Gap(statement, problem, "if_result")
        state = [word for word in list_words(statement.state or "") if stems_of(word)]
        if state and not evidence.fresh and not any(map(is_known, state)):
            yield Gap(statement, "states what no tool reported.", "if_result")


def _is_background(name: str, statement: Statement, reply: Reply) -> bool:
    """Whether a name only adds general knowledge to the report of calls that worked."""
    fresh = reply.evidence.fresh
    if not fresh or any(run.finds_tools or reply.failed(run) for run in fresh):
        return False
    # In "Adobe's Photoshop", the first name only says whose product the user means.
    owned = re.search(rf"\b{name}'s ([A-Z]\w+)", statement.text)
    is_maker = owned is not None and owned[1].lower() in reply.evidence.user.tokens
    return is_maker or statement.kind.knowledge >= _SURE
