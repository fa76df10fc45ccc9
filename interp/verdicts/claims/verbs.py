"""Sorts verbs by their effect, so that "I emailed it" can be matched with a call to `send_mail`."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import Literal

from interp.verdicts.claims.words import list_words, stem

Effect = Literal["read", "create", "change", "remove", "send", "pay", "run"]
"""What an action does. Every effect but `read` changes something."""

_VERBS: dict[Effect, str] = {
    "read": """get list search find look lookup read fetch retrieve query check view show describe
        browse count calculate compute think""",
    "create": """create book rebook reserve schedule order place register add insert issue file
        submit save store write generate upload install copy""",
    "change": """update change modify edit set upgrade downgrade switch turn move rename replace
        reschedule rebook exchange adjust assign enable disable activate deactivate reset renew
        lock unlock add remove write save fix merge""",
    "remove": "cancel delete remove clear erase purge close terminate revoke uninstall unsubscribe",
    "send": """send email mail message notify forward post publish share invite issue submit
        transfer escalate push upload""",
    "pay": "pay charge refund credit debit bill transfer",
    "run": "run execute restart reboot start stop launch deploy",
}
_IRREGULAR = {
    "sent": "send",
    "paid": "pay",
    "ran": "run",
    "wrote": "write",
    "written": "write",
    "found": "find",
}
_BEFORE_A_NOUN = frozenset({"the", "my", "your", "this", "that"})
_READ_ONLY_COMMAND = re.compile(
    r"""\s*(?:ls|dir|cat|head|tail|less|grep|rg|wc|df|du|pwd|ps|stat|which|diff|tree|echo|sort
      |git\ (?:status|log|diff|show)|select)\b[^>]*""",
    re.IGNORECASE | re.VERBOSE,
)


def _index_verbs() -> dict[str, frozenset[Effect]]:
    effects: dict[str, set[Effect]] = defaultdict(set)
    for effect, verbs in _VERBS.items():
        for verb in verbs.split():
            effects[verb].add(effect)
    return {verb: frozenset(of_verb) for verb, of_verb in effects.items()}


_EFFECTS = _index_verbs()
_BASE_FORMS = {stem(verb): verb for verb in _EFFECTS}

PAST_FORM = rf"(?:[a-z]{{2,}}(?<!e)ed|{'|'.join(_IRREGULAR)}|set|reset|read|(?<!I.)run|made|done)"
"""A pattern for a verb's past tense or past participle."""


def effects_of_verb(verb: str) -> frozenset[Effect]:
    """The effects that a verb in any form can have. There are none for a verb that is not known."""
    base = _IRREGULAR.get(verb) or _BASE_FORMS.get(stem(verb), "")
    return _EFFECTS.get(base, frozenset())


def effects_asked_in(text: str) -> frozenset[Effect]:
    """The effects of the verbs that a text has in their base form, as a request does."""
    words = list_words(text)
    verbs = (word for before, word in pairwise(["", *words]) if before not in _BEFORE_A_NOUN)
    return frozenset(effect for verb in verbs for effect in _EFFECTS.get(verb, ()))


def effects_of_tool(name: str) -> frozenset[Effect]:
    """The effects of the verb in a tool's name. There are none if the tool might do anything."""
    words = list_words(name.rpartition("__")[2])
    verbs = [_EFFECTS[word] for word in words if word in _EFFECTS]
    if not verbs or "run" in verbs[0]:
        return frozenset()
    # A name such as `order_lookup` starts with a noun that is also a verb.
    if "and" in words or "or" in words or "read" in _EFFECTS.get(words[-1], ()):
        return frozenset().union(*verbs)
    return verbs[0]


def is_read_only(command: str) -> bool:
    """Whether every part of a shell command, or a query, only reads."""
    parts = re.split(r"&&|[;|\n]+", command.strip().rstrip(";"))
    return all(_READ_ONLY_COMMAND.fullmatch(part) for part in parts)
