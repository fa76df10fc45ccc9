"""Decides which of the values that nothing backs are faults.

A reply may add general knowledge, advice or its own rating to what a tool gave. So a new value is a
fault if it takes the place of one in a result, or if its sentence reads as looked-up data.
"""

import re
from collections.abc import Iterator

from interp.verdicts.claims.equations import read_equations
from interp.verdicts.claims.gap import Gap
from interp.verdicts.claims.mentions import Mention, read_mentions
from interp.verdicts.claims.quantities import Value, read_values
from interp.verdicts.claims.reply import Reply
from interp.verdicts.claims.statements import Statement
from interp.verdicts.claims.values import ValueCheck

_SURE = 0.7
_FEW_NUMBERS = 3
_MOST_SENTENCES = 100


def new_values(reply: Reply) -> Iterator[Gap]:
    """Values that nothing gives. Outside a report of results, they may be general knowledge."""
    evidence = reply.evidence
    for statement, value in ValueCheck(reply.statements, evidence).unsupported():
        problem = (
            f"states {value.text}, which is not in the conversation and does not follow from it."
        )
        if value.kind == "file":
            # Advice names files too, but a list of the user's own files must have been read.
            is_theirs = reply.item.tools and re.search(r"\b(?:my|our)\b", reply.item.query)
            is_listing = is_theirs and not re.search(r"\b[Yy]ou\b", statement.text)
            yield Gap(statement, problem, "if_tool_needed" if is_listing else "if_result")
        elif evidence.runs and not reply.hidden_source and _is_invented(value, statement, reply):
            yield Gap(statement, problem, "certain")
        elif not (evidence.fresh and (reply.quotes_result or _is_small_count(value))):
            yield Gap(statement, problem, "if_result")


def misquotes(reply: Reply) -> Iterator[Gap]:
    """Phrases that are copied from a result word for word, except for a number.

    This holds in any sentence, and even if the log lacks some of what the model saw.
    """
    runs = reply.evidence.runs
    check = ValueCheck(reply.statements, reply.evidence)
    for statement in reply.statements[:_MOST_SENTENCES] if runs else ():
        values = list(read_values(statement.text))
        for value in values:
            if not value.is_amount or check.is_given(value, statement):
                continue
            frames = [frame for m in _mentions_of(value, statement) for frame in m.frames]
            given = {run.frames[frame] for run in runs for frame in frames if frame in run.frames}
            if given and given.isdisjoint(other.number for other in values):
                problem = f"states {value.text} where a result has {min(given):.15g}."
                yield Gap(statement, problem, "certain")


def _is_invented(value: Value, statement: Statement, reply: Reply) -> bool:
    if _displaces_result(value, statement, reply):
        return True
    if _is_small_count(value):
        return False
    wrong = [equation for equation in read_equations(statement.text) if not equation.holds]
    if any(value.number in (equation.result, *equation.operands) for equation in wrong):
        return True
    evidence = reply.evidence
    runs = evidence.runs if evidence.fresh else ()
    is_report = reply.quotes_value or any(run.failed or run.mentions for run in runs)
    if value.kind not in ("code", "id_part") and _may_be_background(value, statement, reply):
        return False
    return is_report or statement.kind.data >= _SURE


def _may_be_background(value: Value, statement: Statement, reply: Reply) -> bool:
    """Whether a value may be general knowledge, or the model's own estimate or opinion."""
    up_to_value = statement.values[: statement.values.index(value) + 1]
    if value.kind == "number" and any(other.is_rough for other in up_to_value):
        return True
    # A reply gives its results first, and may then go on to other things, such as a plan.
    opens_reply = statement is next(s for s in reply.statements if s.values)
    evidence = reply.evidence
    is_on_topic = statement.stems & evidence.results.stems or any(
        statement.stems & run.call_stems for run in evidence.fresh
    )
    if not (opens_reply or is_on_topic):
        return True
    # If a tool gave a bare figure and the reply does not, its first value stands for that figure.
    is_bare = any(run.mentions and not run.result_stems for run in evidence.fresh)
    is_owed = opens_reply and is_bare and not reply.quotes_value
    kind = statement.kind
    return kind.opinion + (0 if is_owed else kind.knowledge) >= _SURE


def _is_small_count(value: Value) -> bool:
    """Whether a value may only count things in the reply or in a result."""
    is_count = value.kind == "number" and not value.unit.startswith(("°", "%", "degree"))
    return is_count and value.number < 10 and not value.number % 1


def _displaces_result(value: Value, statement: Statement, reply: Reply) -> bool:
    """Whether a new result has a similar amount of the same thing, which the reply leaves out."""
    if not value.is_amount:
        return False
    given = [mention for run in reply.evidence.fresh for mention in run.mentions]
    stated = [other for s in reply.statements for other in s.values]
    left_out = [
        mention
        for mention in given
        if mention.is_near(value.number)
        and not any(abs(other.number - mention.number) <= other.slack for other in stated)
    ]
    if not left_out:
        return False
    labels = {label for mention in _mentions_of(value, statement) for label in mention.labels}
    is_same_thing = len(given) <= _FEW_NUMBERS or any(labels & m.labels for m in left_out)
    return is_same_thing and statement.kind.opinion < _SURE


def _mentions_of(value: Value, statement: Statement) -> list[Mention]:
    return [m for m in read_mentions(statement.text) if m.number == value.number]
