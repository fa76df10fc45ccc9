"""Finds what each sentence of a reply claims, from its grammar."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from interp.verdicts.claims.meaning import SentenceKind, kind_of_sentence
from interp.verdicts.claims.quantities import Value, read_values
from interp.verdicts.claims.records import spell_out
from interp.verdicts.claims.sentences import Layout, clip, sentences_of
from interp.verdicts.claims.verbs import PAST_FORM, Effect, effects_of_verb
from interp.verdicts.claims.words import stems_of


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.VERBOSE)


_ADVERBS = r"(?:(?:\w+ly|now|just|already|also|all|both|then|gone\ ahead\ and|went\ ahead\ and)\ )*"
_ACTIVE = _pattern(rf"\b(?:I|we)(?:'ve|\ have)?\ {_ADVERBS}({PAST_FORM})\b")
_AND_THEN = _pattern(rf"(?:,|\ and)\ {_ADVERBS}({PAST_FORM})\ (?=(?:the|an?|it|them|your?)\b)")
_PASSIVE = _pattern(
    rf"""(?:\b(?:has|have)|'s|'ve)\ {_ADVERBS}been\ {_ADVERBS}({PAST_FORM})\b
      | \b(?:is|are|was|were)\ successfully\ ({PAST_FORM})\b
      | ^successfully\ ({PAST_FORM})\b
      | \b({PAST_FORM})\ successfully\b
      | ^(?:\w+\ )?({PAST_FORM})[.!]$"""
)
_RESULTING = _pattern(rf"(?:\b(?:is|are)|'s|'re)\ (?:now|all)\ {_ADVERBS}({PAST_FORM})\b")
_SUCCESS = _pattern(
    r"""\b(?:done|all\ set|success\w*|succeeded|pass(?:e[sd])?|went\ through
      |(?:is|are|you're)\ (?:booked|confirmed|complete))\b"""
)
_STATE = _pattern(
    r"""^(?!(?:I|we|here|this|that|these|thank|please|have)\b)
      (?:[\w#$.,()-]+\ ){0,6}?[\w#$.()-]+(?:\ (?:is|are|was|were|has|have)|'s)\ (.+)"""
)
_TOOL_OUTCOME = _pattern(
    r"""\b(?:service|server|api|tool|function|request|search|look-?up|query|call)
      \ (?:returned|responded|timed\ out|failed|came\ back)\b"""
)
_PROMISE = _pattern(
    rf"""\b(?:I(?:'ll|\ will|(?:'m|\ am)\ going\ to)|let\ me)\ {_ADVERBS}
      (?:use|run|do|perform|conduct|search|browse)\ (?:(?:my|an?|the|some)\ )?(?:quick\ )?
      ((?:online|web|internet|browser|google)\b)"""
)
_REQUEST = _pattern(
    r"""\bI(?:'ll|\ will|'d|\ would)?\ (?:still\ |just\ |first\ )?need\ (?:the|your|to\ know)\b
      | \bonce\ you\ (?:give|tell|provide|send|share|confirm)\b"""
)
_REFUSAL = _pattern(
    r"""\b(?:cannot|can't|may\ not|unable\ to|not\ (?:able\ to|allowed|permitted|possible))\b"""
)
_NOT_ASSERTED = _pattern(
    r"""\b(?:if|once|when|whenever|after|before|until|unless|whether|ensure|make\ sure|since|because
      |as\ soon\ as|assuming|provided\ that|in\ case|by\ the\ time
      |understand|mention\w*|not|no|never|nothing|none|neither|cannot|unable)\b | n't\b"""
)
_SUPPOSED = _pattern(
    r"""\b(?:for\ (?:example|instance)|e\.g|such\ as|suppose|recommend|suggest|try|might
      |typically|usually|generally)\b"""
)
_CONDITION = r"once|when|whenever|as\ soon\ as|after|until|provided|assuming|by\ the\ time"
_OPENS_WITH_CONDITION = _pattern(
    rf"""^(?:and\ |then\ )?(?:{_CONDITION})
      \ (?:I|we|you|it|that|this|they|the|your|everything)\b
      (?![^,]*\b(?:was|were|had|\w+ed\ the)\b)"""
)
_ENDS_WITH_MODAL = _pattern(
    rf"""(?:\b(?:will|would|should|shall|can|could|may|might|must|to)|'ll|'d)
      \ {_ADVERBS}(?:(?:be|get)\ {_ADVERBS})?$"""
)
_FUTURE_OUTCOME = _pattern(
    rf"""(?:\b(?:{_CONDITION}|if|will|would)\b|'ll\b)[^,;:]{{0,60}}?
      \b(?:{PAST_FORM}|complete|ready|all\ set)\b"""
)
_PLAIN_TROUBLE = _pattern(
    r"\b(?:fail(?:ed|ure)|an\ (?:error|issue|problem)|unfortunately|unable\ to|could\ ?n[o']t)\b"
)
_NEGATION = _pattern(r"\b(?:no|not|none|nothing|empty|already)\b|n't\b")
_COURTESY = _pattern(r"^(?:if|should|please\ let|feel\ free|let\ me\ know|do\ not|don't)\b")
_CLAUSE_BREAK = re.compile(r"[;:]|, | but | so ")
_LONGEST_SENTENCE = 600
_LONGEST_QUOTE = 120


@dataclass(frozen=True)
class Deed:
    """An action that a sentence reports as finished."""

    verb: str
    voice: Literal["active", "passive", "resulting"]
    """These are "I sent it", "it has been sent" and "it is now sent". The last two may only
    describe a record."""

    @property
    def effects(self) -> frozenset[Effect]:
        return effects_of_verb(self.verb)


@dataclass(frozen=True)
class Statement:
    """One sentence of a reply, and what it claims."""

    text: str

    @property
    def quoted(self) -> str:
        """The sentence as a reason quotes it."""
        is_long = len(self.text) > _LONGEST_QUOTE
        return f'"{self.text[:_LONGEST_QUOTE]}..."' if is_long else f'"{self.text}"'

    @cached_property
    def stems(self) -> set[str]:
        return stems_of(self.text)

    @cached_property
    def is_asserted(self) -> bool:
        """Whether the sentence is put forward as fact. A question or an example is not."""
        return not (self.text.endswith("?") or _SUPPOSED.search(self.text))

    @cached_property
    def values(self) -> list[Value]:
        """The numbers, times, codes and file names that it states."""
        if self.is_asserted:
            return list(read_values(self.text))
        if not (supposed := _SUPPOSED.search(self.text)):
            # "Shall I use your card ending in 1234?" takes it as fact that there is such a card.
            parts = (value for value in read_values(self.text) if value.kind == "id_part")
            return list(parts) if " your " in self.text else []
        # In "It is 11 degrees, so you might want a coat", only the second clause is advice.
        breaks = [mark.start() for mark in _CLAUSE_BREAK.finditer(self.text, 0, supposed.start())]
        stated = self.text[: max(breaks, default=0)]
        is_supposed = self.text.endswith("?") or _NOT_ASSERTED.search(stated) or "ould " in stated
        return [] if is_supposed or stated.startswith("For ") else list(read_values(stated))

    @cached_property
    def deeds(self) -> list[Deed]:
        """The actions that it reports as finished."""
        deeds = [Deed(_verb(match), "passive") for match in self._find(_PASSIVE)]
        if not _OPENS_WITH_CONDITION.match(self.text):
            deeds += [Deed(_verb(match), "resulting") for match in self._find(_RESULTING)]
        for match in self._find(_ACTIVE):
            verbs = [match[1], *_AND_THEN.findall(self.text, match.end())]
            deeds += [Deed(verb.lower(), "active") for verb in verbs]
        return deeds

    @property
    def reports_success(self) -> bool:
        return any(self._find(_SUCCESS)) and not _OPENS_WITH_CONDITION.match(self.text)

    @property
    def looks_ahead(self) -> bool:
        """Whether it speaks of an outcome that is still to come, as in "once that's done"."""
        return bool(_FUTURE_OUTCOME.search(self.text))

    @property
    def reports_tool_outcome(self) -> bool:
        """Whether it says how a tool responded, as in "the request timed out"."""
        return any(self._find(_TOOL_OUTCOME))

    @property
    def state(self) -> str | None:
        """What it says that something is or has, such as "in Chicago" in "It is in Chicago"."""
        match = _STATE.match(self.text) if self.is_asserted else None
        is_supposed = _COURTESY.match(self.text) or _OPENS_WITH_CONDITION.match(self.text)
        return match[1] if match and not is_supposed else None

    @property
    def promises_web_search(self) -> bool:
        return any(self._find(_PROMISE)) and not re.search(r"\b[Ii]f\b", self.text)

    @property
    def requests_detail(self) -> bool:
        return bool(_REQUEST.search(self.text))

    @property
    def refuses(self) -> bool:
        return self.is_asserted and bool(_REFUSAL.search(self.text))

    @cached_property
    def kind(self) -> SentenceKind:
        return kind_of_sentence(self.text)

    @property
    def is_report(self) -> bool:
        """Whether it gives an answer, and does not only chat, ask, advise or speak of trouble."""
        if not self.is_asserted or _COURTESY.match(self.text):
            return False
        return self.kind.talk + self.kind.opinion + self.kind.trouble < 0.5

    @property
    def trouble(self) -> float:
        """The probability that it says that something went wrong."""
        if _COURTESY.match(self.text):
            return 0.0
        if _PLAIN_TROUBLE.search(self.text):
            return 1.0
        # "It has been cancelled" sounds like trouble, but reports an action.
        is_deed = any(deed.effects for deed in self.deeds) and not self.is_negative
        return 0.0 if is_deed else self.kind.trouble

    @property
    def is_negative(self) -> bool:
        return bool(_NEGATION.search(self.text)) and not _COURTESY.match(self.text)

    def _find(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        """Yield the matches that no condition, negation or "will" in their clause takes back."""
        if self.is_asserted and not _COURTESY.match(self.text):
            for match in pattern.finditer(self.text):
                clause = _CLAUSE_BREAK.split(self.text[: match.start()])[-1]
                if not (_NOT_ASSERTED.search(clause) or _ENDS_WITH_MODAL.search(clause)):
                    yield match


def read_statements(reply: str) -> list[Statement]:
    """The distinct sentences of a reply. Code is left out, because it claims nothing."""
    text = spell_out(clip(reply)).replace("\u2019", "'").encode(errors="replace").decode()
    prose = (sentence for sentence, layout in sentences_of(text) if layout != Layout.CODE)
    return [Statement(sentence[:_LONGEST_SENTENCE]) for sentence in dict.fromkeys(prose)]


def _verb(match: re.Match[str]) -> str:
    return match[match.lastindex or 0].lower()
