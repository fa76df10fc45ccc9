"""A reply beside its evidence, and which parts of that evidence it draws on."""

import re
from dataclasses import dataclass
from functools import cached_property

from interp.tasks import Item
from interp.verdicts.claims.evidence import Evidence, Facts
from interp.verdicts.claims.statements import Statement
from interp.verdicts.tool_names import listed_in


@dataclass(frozen=True)
class Reply:
    """The statements of a reply, with the item that it answers."""

    item: Item
    statements: list[Statement]
    evidence: Evidence
    trust_system: bool
    """Whether the system prompt may hold the data that the request is about."""

    @cached_property
    def stems(self) -> set[str]:
        return {word for statement in self.statements for word in statement.stems}

    @cached_property
    def admits_failure(self) -> bool:
        return any(statement.admits_failure for statement in self.statements)

    @cached_property
    def has_source(self) -> bool:
        """Whether the reply has anything to draw on besides the model's own knowledge."""
        if self.evidence.runs or self.hidden_source:
            return True
        return self.trust_system and self.quotes_system

    @cached_property
    def hidden_source(self) -> str | None:
        """Why the log may not show everything that the model saw, if that is so."""
        if self.evidence.has_media:
            return "the conversation has an image or other content that the log does not hold"
        searches = (run for run in self.evidence.runs if run.only_reads and not run.failed)
        provider_tools = listed_in(self.item, "provider_tools")
        if any(run.call.name in provider_tools for run in searches):
            return "the log may not hold all that the provider's search returned"
        return None

    @cached_property
    def quotes_value(self) -> bool:
        """Whether the reply repeats a number or a code from a result."""
        tokens = {t for s in self.statements for t in re.findall(r"[^\W_]{2,}", s.text.lower())}
        return any(not token.isalpha() for token in tokens & self.evidence.results.tokens)

    @cached_property
    def quotes_result(self) -> bool:
        return self._quotes(self.evidence.results, words=1)

    @cached_property
    def quotes_system(self) -> bool:
        return self._quotes(self.evidence.system, words=2)

    def _quotes(self, source: Facts, *, words: int) -> bool:
        """Whether the reply has a number or enough words from a source, and not from the user."""
        user = self.evidence.user
        numbers = {value.number for s in self.statements for value in s.values} - {0}
        shared_words = (self.stems & source.stems) - user.stems
        return len(shared_words) >= words or bool((numbers & source.numbers) - user.numbers)
