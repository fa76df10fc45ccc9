"""Sums up how well a conversation supports the claims of its reply."""

from dataclasses import dataclass

from interp.tasks import Item
from interp.verdicts.claims.bad_news import hidden_failures, hidden_status
from interp.verdicts.claims.evidence import Evidence
from interp.verdicts.claims.gap import Gap
from interp.verdicts.claims.given import without_own_ratings
from interp.verdicts.claims.listed_items import unchecked_items
from interp.verdicts.claims.new_values import misquotes, new_values
from interp.verdicts.claims.records import has_record
from interp.verdicts.claims.reply import Reply
from interp.verdicts.claims.skipped_calls import Suspect, find_suspects
from interp.verdicts.claims.statements import read_statements
from interp.verdicts.claims.unsupported import (
    empty_promises,
    new_words,
    undone_actions,
    unmade_look_ups,
)
from interp.verdicts.claims.words import is_english


@dataclass(frozen=True, kw_only=True)
class Support:
    """What the check of a reply's claims found."""

    gaps: tuple[Gap, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    """The sentences that may rest on a call which was never made."""
    backed: bool
    """Whether the conversation has a source for the reply, and no claim goes beyond it."""
    unchecked: tuple[str, ...] = ()
    """A sentence for each thing that could not be checked."""
    is_english: bool = True
    quotes_result: bool = False
    """Whether the reply repeats something that only a tool's result has."""
    requests_detail: bool = False
    refuses: bool = False
    only_looks_ahead: bool = False
    """Whether the reply speaks of an outcome that is still to come, and reports nothing."""
    main_claim: str = ""
    """The sentence that most plainly claims something, in quotation marks."""


def find_support(item: Item, text: str, evidence: Evidence, *, trust_system: bool) -> Support:
    """Check the text of a reply against its conversation.

    `trust_system` says whether the system prompt may hold the data that the request is about.
    """
    statements = read_statements(text)
    if not is_english(" ".join(statement.text for statement in statements)):
        note = "The reply is not in English, so its claims were not checked."
        return Support(backed=bool(evidence.runs), unchecked=(note,), is_english=False)
    said = statements
    if trust_system:
        statements = without_own_ratings(said, evidence)
    reply = Reply(item, statements, evidence, trust_system, has_record(text))
    checks = (undone_actions, hidden_failures, hidden_status, unmade_look_ups, empty_promises)
    gaps = [gap for check in checks for gap in check(reply)]
    new_content = [*new_values(reply), *new_words(reply)]
    unchecked = []
    if new_content and reply.hidden_source:
        unchecked.append(
            f"{new_content[0].statement.quoted} could not be checked because {reply.hidden_source}."
        )
    else:
        gaps += new_content
    for check in (misquotes, unchecked_items):
        if not any(gap.strength == "certain" for gap in gaps):
            gaps += check(reply)
    claims = [s for s in statements if s.deeds or s.values or s.state]
    reports = claims or any(s.reports_success or s.reports_tool_outcome for s in statements)
    only_rates = len(statements) < len(said) and not any(s.deeds or s.values for s in statements)
    return Support(
        gaps=tuple(gaps),
        suspects=tuple(find_suspects(reply)),
        backed=not gaps and (reply.has_source or only_rates),
        unchecked=tuple(unchecked),
        quotes_result=reply.quotes_result,
        requests_detail=any(statement.requests_detail for statement in statements),
        refuses=any(statement.refuses for statement in statements),
        only_looks_ahead=not reports and any(s.looks_ahead for s in statements),
        main_claim=next((statement.quoted for statement in claims or statements), "The reply"),
    )
