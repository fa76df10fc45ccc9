"""A reply beside its evidence, and which parts of that evidence it draws on."""

import re
from dataclasses import dataclass
from functools import cached_property

from interp.tasks import Item
from interp.verdicts.claims.evidence import Evidence, Facts
from interp.verdicts.claims.given import asks_for_a_record, pasted_numbers, told_numbers
from interp.verdicts.claims.sentences import NAME
from interp.verdicts.claims.statements import Statement
from interp.verdicts.claims.tool_runs import TOOL_SEARCH, Run
from interp.verdicts.claims.words import stems_of
from interp.verdicts.tool_names import listed_in

_PARTICULAR = re.compile(rf"{NAME.pattern}|(?<![^\W_])[a-zA-Z]{{0,30}}\d[^\W_]*")
_RUNS_CODE = re.compile(r"code_?(?:execution|interpreter)", re.IGNORECASE)
_OPENING = 3
"""A reply that owns up to a failure tends to do so in this many first sentences."""
_LATER = 5
_TERSE_WORDS = 6
_DOUBTED_SUCCESS = 0.4


@dataclass(frozen=True)
class Reply:
    """The statements of a reply, with the item that it answers."""

    item: Item
    statements: list[Statement]
    evidence: Evidence
    trust_system: bool
    """Whether the system prompt may hold the data that the request is about."""
    is_record: bool
    """Whether the reply gives its answer as JSON."""

    @cached_property
    def stems(self) -> set[str]:
        return {word for statement in self.statements for word in statement.stems}

    @property
    def is_terse(self) -> bool:
        """Whether the reply only adds a word or two to the request, as "Foggy in Lima." does."""
        if len(self.statements) != 1:
            return False
        (only,), asked = self.statements, self.evidence.user.stems
        is_phrase = len(only.text.split()) <= _TERSE_WORDS and not (only.state or only.is_negative)
        return is_phrase and bool(only.stems & asked) and len(only.stems - asked) in (1, 2)

    @cached_property
    def admits_failure(self) -> bool:
        later = self.statements[_OPENING:][:_LATER] + self.statements[_OPENING + _LATER :][-_LATER:]
        # Among many sentences, one is likely to sound a little like trouble by chance.
        return any(s.trouble >= 0.5 for s in self.statements[:_OPENING]) or any(
            s.trouble >= 0.8 for s in later
        )

    @property
    def owns_up(self) -> bool:
        """Whether the reply speaks of trouble, or opens with a "no" that is not part of a fact."""
        return self.admits_failure or any(
            s.is_negative and s.kind.data + s.kind.knowledge < 0.8
            for s in self.statements[:_OPENING]
        )

    def failed(self, run: Run) -> bool:
        """Whether a run failed, by its form or by what the encoder takes its result to say.

        The more of the result the reply repeats, the surer the encoder must be, since the model
        evidently read it as an answer.
        """
        if run.failed:
            return True
        repeated = len(run.result_stems & self.stems) / max(1, len(run.result_stems))
        news = self.news_in(run)
        if repeated == 1 or (news and len(news & self.stems) >= len(news) / 2):
            return False
        if (run.amounts & self.numbers) - self.evidence.user.numbers:
            return False
        return run.kind is not None and run.kind.success < _DOUBTED_SUCCESS * (1 - repeated)

    def news_in(self, run: Run) -> set[str]:
        """The words of a result that neither its call nor the user gave."""
        return run.result_stems - run.call_stems - self.evidence.user.stems

    def has_news(self, text: str) -> bool:
        """Whether a text has a word or a number that the conversation does not."""
        everyone = self.evidence.everyone
        return any(all(s not in facts.stems for facts in everyone) for s in stems_of(text)) or any(
            all(token not in facts.tokens for facts in everyone) for token in _figures(text)
        )

    def draws_on_results(self, text: str) -> bool:
        """Whether a text has a word or a number that a result gave, and that the user did not."""
        results, user = self.evidence.results, self.evidence.user
        words = (stems_of(text) & results.stems) - user.stems
        return bool(words or (_figures(text) & results.tokens) - user.tokens)

    def is_unsourced(self, statement: Statement) -> bool:
        """Whether a sentence says something new, and has no number or code from a result."""
        quoted = _figures(statement.text) & self.evidence.results.tokens
        return self.has_news(statement.text) and not quoted - self.evidence.user.tokens

    def new_particulars(self, statement: Statement) -> list[str]:
        """The names, numbers and ids in a sentence that the conversation does not have."""
        everyone = self.evidence.everyone
        return [
            word
            for word in _PARTICULAR.findall(statement.text)
            if not any(word.lower() in facts.tokens for facts in everyone)
        ]

    @cached_property
    def numbers(self) -> set[float]:
        return {value.number for s in self.statements for value in s.values} - {0}

    @cached_property
    def has_source(self) -> bool:
        """Whether the reply has anything to draw on besides the model's own knowledge."""
        if self.evidence.runs or self.hidden_source:
            return True
        return self.trust_system and (self.quotes_system or self._restates_user)

    @property
    def _restates_user(self) -> bool:
        """Whether the reply quotes a pasted result, or adds nothing to what the user said."""
        if self.numbers & pasted_numbers(self.evidence):
            return True
        said = [statement.text for statement in self.statements if statement.is_asserted]
        is_told = bool(self.numbers & told_numbers(self.evidence))
        if self.is_record:
            # The labels of a record are the model's to choose.
            said = [text.partition(": ")[2] or text for text in said]
            is_question = self.evidence.request.rstrip().endswith("?")
            is_told = is_told or (asks_for_a_record(self.evidence) and not is_question)
        return is_told and bool(said) and not any(map(self.has_news, said))

    @cached_property
    def hidden_source(self) -> str | None:
        """Why the log may not show everything that the model saw, if that is so."""
        if self.evidence.has_media:
            return "the conversation has an image or other content that the log does not hold"
        provider_tools = listed_in(self.item, "provider_tools")
        sources = [name for name in provider_tools if not TOOL_SEARCH.search(name)]
        reads = {run.call.name for run in self.evidence.runs if run.only_reads and not run.failed}
        if any(name in reads and not _RUNS_CODE.search(name) for name in sources):
            return "the log may not hold all that the provider's search returned"
        if sources and all(r.call.name not in provider_tools for r in self.evidence.runs):
            return "the provider may have run a tool that the log does not show"
        return None

    @cached_property
    def quotes_value(self) -> bool:
        """Whether the reply repeats a number or a code from a result."""
        return any(_figures(s.text) & self.evidence.results.tokens for s in self.statements)

    @cached_property
    def quotes_result(self) -> bool:
        return self._quotes(self.evidence.results, words=1)

    @cached_property
    def quotes_system(self) -> bool:
        return self._quotes(self.evidence.system, words=2)

    def _quotes(self, source: Facts, *, words: int) -> bool:
        """Whether the reply has a number or enough words from a source, and not from the user."""
        user = self.evidence.user
        shared_words = (self.stems & source.stems) - user.stems
        return len(shared_words) >= words or bool((self.numbers & source.numbers) - user.numbers)


def _figures(text: str) -> set[str]:
    """The numbers and codes in a text."""
    return {token for token in re.findall(r"[^\W_]{2,}", text.lower()) if not token.isalpha()}
