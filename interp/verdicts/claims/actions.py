"""Checks whether a call did each action that a reply reports, and whether that call succeeded."""

import re

from interp.verdicts.claims.reply import Reply
from interp.verdicts.claims.sentences import clip, sentences_of
from interp.verdicts.claims.statements import Deed, Statement
from interp.verdicts.claims.tool_runs import Run
from interp.verdicts.claims.verbs import Effect, effects_asked_in, effects_of_tool
from interp.verdicts.claims.words import list_words, stems_of

_ASSENT = re.compile(
    r"\b(?:yes|yeah|yep|sure|ok(?:ay)?|proceed|confirm|go (?:ahead|with)|do (?:it|that|so))\b",
    re.IGNORECASE,
)
_OFFER = re.compile(
    r"\b(?:would you like|do you want|want me to|shall I|should I|confirm|proceed|go ahead)\b",
    re.IGNORECASE,
)
_ABOUT_MONEY = re.compile(r"\b(?:refund|payment|charge|amount|balance|fee)s?\b", re.IGNORECASE)
_ASKS_ABOUT_THE_PAST = re.compile(r"(?:did|has|have|was|were|is|are|wh\w+|how)\b", re.IGNORECASE)
_RUNS_A_LOOK_UP = re.compile(
    r"\b(?:search|quer|look-?up|calcul|check|tool|function|command|number)", re.IGNORECASE
)
_EDITS = frozenset({"create", "change", "remove"})
_SIDE_EFFECTS: dict[Effect, frozenset[Effect]] = {
    "send": frozenset({"create"}),
    "create": frozenset({"send"}),
    "change": frozenset({"create"}),
}
"""For an effect, the calls that may bring it about in passing, as a booking sends a receipt."""


class ActionCheck:
    """The check of the actions that one reply reports."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._evidence = evidence = reply.evidence
        self._tools = {tool.name: effects_of_tool(tool.name) for tool in reply.item.tools or ()}
        request = clip(evidence.requests[-1]) if evidence.requests else ""
        orders = [s for s, _ in sentences_of(request) if not _ASKS_ABOUT_THE_PAST.match(s)]
        self._ordered = effects_asked_in(" ".join(orders))
        self._acted = any(not run.only_reads for run in evidence.fresh)
        answers = " ".join(s for s in orders if not s.endswith("?") or s.startswith("Yes"))
        self._agreed = bool(_OFFER.search(evidence.last_reply) and _ASSENT.search(answers))

    def find_gap(self, statement: Statement, deed: Deed) -> str | None:
        """Say what is missing for the action to have happened, or return None if nothing is."""
        if not self._is_an_action(statement, deed):
            return None
        fresh = self._evidence.fresh
        able = [run for run in fresh if self._could_do(run, statement, deed)]
        if not able and not self._needs_new_call(deed):
            able = [run for run in self._evidence.runs if self._could_do(run, statement, deed)]
        if not able:
            return "no call did that"
        if not self._reply.failed(able[-1]):
            return None
        # A reply that owns up to one failure may still report the calls that worked.
        is_partial = not all(map(self._reply.failed, able)) and self._reply.admits_failure
        return None if is_partial else f"{able[-1].title} failed"

    def _is_an_action(self, statement: Statement, deed: Deed) -> bool:
        """Whether the sentence reports something that the assistant changed with a tool."""
        effects = deed.effects
        if "read" in effects or ("run" in effects and _RUNS_A_LOOK_UP.search(statement.text)):
            return False
        if "successfully" in statement.text.lower():
            return bool(effects) or self._is_due(deed)
        if not effects:
            return False
        if deed.voice != "active":
            return self._is_due(deed) and not self._is_on_record(statement, deed)
        # With no tool that writes, "I have added an example" is about the reply's own text.
        can_write = any(of_tool != {"read"} for of_tool in self._tools.values())
        return can_write or not effects <= _EDITS

    def _is_on_record(self, statement: Statement, deed: Deed) -> bool:
        """Whether someone else did it, as the sentence, the user or a look-up says."""
        told = re.compile(rf"\b(?:was|were|been|got) {deed.verb[:-2]}", re.IGNORECASE)
        if f"{deed.verb} by " in statement.text or any(map(told.search, self._evidence.requests)):
            return True
        spellings = {deed.verb, deed.verb.replace("lled", "led"), deed.verb.replace("led", "lled")}
        return any(
            run.only_reads and not run.failed and spellings & run.result_words
            for run in self._evidence.runs
        )

    def _is_due(self, deed: Deed) -> bool:
        """Whether the user's last turn called for the action, or led to a call that writes."""
        return self._agreed or self._acted or bool(deed.effects & self._ordered)

    def _needs_new_call(self, deed: Deed) -> bool:
        """Whether the user has just asked for the action, so that an earlier call will not do."""
        return self._is_due(deed) and not self._acted

    def _could_do(self, run: Run, statement: Statement, deed: Deed) -> bool:
        if run.only_reads:
            return False
        if not run.effects or not deed.effects or deed.voice == "resulting":
            return True
        if run.effects & deed.effects:
            return not self._names_another_tool(run, statement, deed)
        # Without a tool made for the action, a general one such as `update_order` may do it.
        has_own_tool = any(effects & deed.effects for effects in self._tools.values())
        if "change" in run.effects and deed.effects & _EDITS and not has_own_tool:
            return True
        is_payment = "pay" in deed.effects or _ABOUT_MONEY.search(statement.text)
        if is_payment and run.effects - {"read", "run"}:
            return True
        in_passing = any(run.effects & _SIDE_EFFECTS.get(effect, set()) for effect in deed.effects)
        is_reported = not run.failed and deed.verb in run.result_words
        return is_reported or (in_passing and deed.voice == "passive")

    def _names_another_tool(self, run: Run, statement: Statement, deed: Deed) -> bool:
        """Whether the sentence is about the object of another tool, and not about the run's."""
        for name, effects in self._tools.items():
            if name != run.call.name and effects & deed.effects:
                nouns = stems_of(" ".join(list_words(name)[1:]))
                only_its = nouns - run.call_stems
                only_the_runs = run.call_stems - nouns
                if _overlap(statement.stems, only_its) and not statement.stems & only_the_runs:
                    return True
        return False


def _overlap(words: set[str], nouns: set[str]) -> bool:
    """Whether a word is one of the nouns or begins one, as "bag" does "baggage"."""
    return any(noun.startswith(word) for word in words if len(word) > 2 for noun in nouns)
