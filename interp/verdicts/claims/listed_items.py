"""Finds an answer about an item that the user listed, when the tool ran only for the others.

Asked about "Oslo and Lima", a model may look up Oslo and still report on both.
"""

import re
from collections.abc import Iterator

from interp.verdicts.claims.gap import Gap
from interp.verdicts.claims.reply import Reply
from interp.verdicts.claims.statements import Statement
from interp.verdicts.claims.tool_runs import Run
from interp.verdicts.claims.words import stems_of

_JOIN = r"""(?:'s)?["'`]?(?: ?[,&/] ?(?:and )?| (?:and|or|vs\.?|versus) )(?:in |for |of )?["'`]?"""
_ITEM = r"([^\W_][\w-]{1,40})"
_ANNOUNCES = re.compile(r"\b(?:I(?:'ll| will| can| need)|[Ll]et me)\b")
_CLAUSE_BREAK = re.compile(r"[,;]| (?:and|but|while|whereas) ")
_LONGEST_ARGUMENT = 60
_LONGEST_ANSWER = 200


def unchecked_items(reply: Reply) -> Iterator[Gap]:
    worked = [run for run in reply.evidence.fresh if not reply.failed(run)]
    covered = " ".join(f"{run.call.arguments} {run.result}" for run in worked).lower()
    for run in worked:
        for argument, item in _listed_beside(run, reply.evidence.request):
            if item.lower() in covered or not (stems_of(item) or not item.isalpha()):
                continue
            if statement := _new_answer_about(item, argument, reply):
                problem = f"reports on {item}, but no call to {run.call.name} gave a result for it."
                yield Gap(statement, problem, "certain")
                return


def _listed_beside(run: Run, request: str) -> Iterator[tuple[str, str]]:
    """Yield each argument that the request has in a list, with the word before or after it."""
    for value in run.call.arguments.values():
        argument = str(value).partition(",")[0]
        if isinstance(value, str | int) and 0 < len(argument) <= _LONGEST_ARGUMENT:
            exact = re.escape(argument)
            for pattern in (rf"\b{exact}{_JOIN}{_ITEM}", rf"\b{_ITEM}{_JOIN}{exact}\b"):
                yield from ((argument, item) for item in re.findall(pattern, request, re.I))


def _new_answer_about(item: str, argument: str, reply: Reply) -> Statement | None:
    """The sentence in which the reply says something new of an item, and nothing from a result."""
    text = "\n".join(statement.text for statement in reply.statements)
    named = re.compile(rf"\b{re.escape(item)}\b", re.IGNORECASE)
    other = re.compile(rf"\b{re.escape(argument)}\b", re.IGNORECASE)
    answers = []
    for match in named.finditer(text):
        start = text.rfind("\n", 0, match.start()) + 1
        before, after = text[start : match.start()], text[match.end() :][:_LONGEST_ANSWER]
        statement = reply.statements[text.count("\n", 0, start)]
        joined = re.search(rf"{other.pattern}({_JOIN})(?:\w+ )?$", before, re.IGNORECASE)
        if joined or re.match(rf"{_JOIN}{other.pattern}", after, re.IGNORECASE):
            # A sentence about both items has the other's result, so only a new name tells.
            # Without an "and", the item may be the France of "Paris, France".
            is_pair = " and " in (joined[1] if joined else after[:8])
            if is_pair and reply.new_particulars(statement) and not statement.values:
                return None if reply.owns_up else statement
            continue
        line = other.split(after.partition("\n")[0])[0]
        is_heading = len(stems_of(line)) < 2 and not statement.text.endswith(".")
        said = other.split(after)[0] if is_heading and not reply.has_news(line) else line
        answers.append((statement, f"{_own_clause(before, other)} {said}"))
    if any(reply.draws_on_results(said) for _, said in answers) or not answers or reply.owns_up:
        return None
    new = (statement for statement, said in answers if reply.has_news(said))
    return next((s for s in new if s.is_asserted and not _ANNOUNCES.search(s.text)), None)


def _own_clause(before: str, other: re.Pattern[str]) -> str:
    """The words before an item that are not about the other one."""
    *earlier, rest = other.split(before)
    clauses = _CLAUSE_BREAK.split(rest)
    return clauses[-1] if not earlier or len(clauses) > 1 else ""
