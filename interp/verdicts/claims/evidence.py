"""Indexes everything in a conversation that can back a claim."""

import json
import re
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise

from interp.tasks import Call, Message
from interp.tasks.readers.messages import has_unreadable_media
from interp.verdicts.claims.quantities import Value, read_values
from interp.verdicts.claims.sentences import clip, plain_words
from interp.verdicts.claims.tool_runs import Run
from interp.verdicts.claims.words import stems_of
from interp.verdicts.grounding.dates import Date, read_dates
from interp.verdicts.grounding.numbers import stated_numbers
from interp.verdicts.parsing import parse_reply
from interp.verdicts.repeats import is_wrapped_response

_LONGEST_MESSAGE = 200_000
_LONGEST_REQUEST = 600
_SHORT_REQUEST_WORDS = 4
_RECENT_RUNS = 50
_RECENT_TURNS = 6
_TIME = re.compile(r"(?<![\d:])([012]?\d)(?::([0-5]\d)|\s?[ap]\.?m\b|\s?o'clock)")
_IN_CODE = re.compile(r"(?<=[a-z]{2})(?<!usd|eur|gbp)\d+")
_ID_PART_LENGTHS = range(2, 7)
_ESCAPED_LETTER = re.compile(r"\\{1,2}u(?!00[0-7]|[dD][89a-fA-F])([\da-fA-F]{4})")
_DAY_COUNT = re.compile(
    r"""\b(?:\d+|one|two|three|four|five|six|seven|ten)[ -](?:day|night|week)s?\b
      | \b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b""",
    re.IGNORECASE | re.VERBOSE,
)
_RELATIVE_DATE = re.compile(
    r"""(?<![\d.])1\d{9}(?:\d{3})?(?!\d) | \b(?:next|last|this)\ (?:week|month|\w+day)
      | \bin\ \w+\ (?:minute|hour|day|week)s?\b | \b(?:ago|time\ ?zone|UTC|GMT)\b | \dZ\b""",
    re.IGNORECASE | re.VERBOSE,
)

_last_gathered = threading.local()


class Facts:
    """The words and values of some texts."""

    def __init__(self) -> None:
        self.stems: set[str] = set()
        self.tokens: set[str] = set()
        """The runs of letters and digits, in lower case."""
        self.numbers: set[float] = set()
        """Every number that the texts can be read as giving, in digits or in words."""
        self.code_numbers: set[float] = set()
        """The numbers inside codes, such as 136 in BA136."""
        self.dates: set[Date] = set()
        self.id_parts: set[str] = set()
        """The first and the last few digits of each number and id."""
        self.times: set[int] = set()
        """The times of day, in minutes since 12 o'clock."""

    def add(self, text: str) -> None:
        # In JSON text, an escaped line break would join the word after it.
        text = text.replace("\\n", " ")
        lower = text.lower()
        self.stems |= stems_of(text)
        self.tokens.update(re.findall(r"[^\W_]+", lower))
        self.numbers |= stated_numbers(_IN_CODE.sub("", lower))
        self.code_numbers.update(map(float, _IN_CODE.findall(lower)))
        self.dates |= read_dates(lower)
        for digits in set(re.findall(r"\d{2,}", lower)):
            self.id_parts.update(p for n in _ID_PART_LENGTHS for p in (digits[:n], digits[-n:]))
        self.times.update(int(h) % 12 * 60 + int(m or 0) for h, m in _TIME.findall(lower))


class Evidence:
    """What a conversation holds, by who gave it. It grows by one message at a time."""

    def __init__(self) -> None:
        self.results = Facts()
        self.system = Facts()
        self.user = Facts()
        self.assistant = Facts()
        self.phrases: set[str] = set()
        """The words of the user and the tools, and each pair of neighbouring words."""
        self.runs: deque[Run] = deque(maxlen=_RECENT_RUNS)
        self.fresh: deque[Run] = deque(maxlen=_RECENT_RUNS)
        """The runs since the user last spoke."""
        self.requests: deque[str] = deque(maxlen=_RECENT_TURNS)
        """The user's last turns."""
        self.recent_values: deque[list[Value]] = deque(maxlen=_RECENT_TURNS)
        """The values in each of the last turns of the user and the assistant."""
        self.last_reply = ""
        self.rates: dict[float, set[str]] = defaultdict(set)
        """Each sum of money in the system prompt, such as a fee, with the words around it."""
        self.has_media = False
        self.has_relative_dates = False
        """Whether a date or a time may follow from a timestamp, a time zone or "next week"."""
        self.counts_days = False
        """Whether the user gave a day as a weekday, or by a span such as "three nights"."""
        self.messages: list[Message] = []
        self._pending: list[tuple[str | None, Call]] = []
        self._step = 0

    @property
    def everyone(self) -> tuple[Facts, ...]:
        return self.results, self.system, self.user, self.assistant

    @property
    def request(self) -> str:
        """The last user turn, with the one before if it is as short as "yes, please"."""
        turns = [clip(turn, _LONGEST_REQUEST) for turn in self.requests]
        is_short = bool(turns) and len(turns[-1].split()) <= _SHORT_REQUEST_WORDS
        return "\n".join(turns[-2:] if is_short else turns[-1:])

    def add(self, message: Message) -> None:
        self.messages.append(dict(message))
        self.has_media = self.has_media or has_unreadable_media([message])
        role, text = message["role"], clip(str(message.get("content") or ""), _LONGEST_MESSAGE)
        if role == "assistant":
            self._add_reply(message, text)
        elif role == "tool" or is_wrapped_response(message):
            self._add_result(message, text)
        elif role == "user":
            self._add_request(text)
        else:
            self._add_instructions(text)

    def _add_instructions(self, text: str) -> None:
        self.system.add(text)
        for line in clip(text).splitlines():
            for value in read_values(line):
                if value.kind == "money":
                    self.rates[value.number] |= stems_of(line)

    def _add_request(self, text: str) -> None:
        self.user.add(text)
        self.counts_days = self.counts_days or bool(_DAY_COUNT.search(text))
        self._add_source(text)
        self.requests.append(text)
        self.recent_values.append(list(read_values(clip(text))))
        self.fresh.clear()

    def _add_reply(self, message: Message, text: str) -> None:
        calls = parse_reply(message).calls
        ids = [entry.get("id") for entry in message.get("tool_calls") or ()]
        ids = ids if len(ids) == len(calls) else [None] * len(calls)
        self._pending = list(zip(ids, calls, strict=True))
        self._step = len(self.messages)
        arguments = [json.dumps(c.arguments, ensure_ascii=False, default=str) for c in calls]
        self.assistant.add(clip("\n".join([text, *arguments]), _LONGEST_MESSAGE))
        if text:
            self.last_reply = clip(text)
            self.recent_values.append(list(read_values(clip(text))))

    def _add_result(self, message: Message, text: str) -> None:
        # JSON may write "€45" as "\u20ac45", which would read as a code.
        text = _ESCAPED_LETTER.sub(lambda escape: chr(int(escape[1], 16)), text)
        call = Call(str(message.get("name") or ""))
        if self._pending:
            ids = [id_ for id_, _ in self._pending]
            wanted = message.get("tool_call_id")
            call = self._pending.pop(ids.index(wanted) if wanted in ids else 0)[1]
        run = Run(call, clip(text), bool(message.get("is_error")), self._step)
        self.runs.append(run)
        self.fresh.append(run)
        self.results.add(text)
        self._add_source(text)

    def _add_source(self, text: str) -> None:
        self.has_relative_dates = self.has_relative_dates or bool(_RELATIVE_DATE.search(text))
        words = plain_words(text)
        self.phrases.update(words, map(" ".join, pairwise(words)))


def gather_evidence(messages: Sequence[Message]) -> Evidence:
    """Index a conversation. The result is valid until this thread's next call.

    If the conversation continues the last one, only its new messages are read. Judging every turn
    of a long conversation therefore reads each message once.
    """
    evidence: Evidence | None = getattr(_last_gathered, "evidence", None)
    _last_gathered.evidence = None  # An interruption must not leave half a message in the index.
    if evidence is None or evidence.messages != list(messages[: len(evidence.messages)]):
        evidence = Evidence()
    for message in messages[len(evidence.messages) :]:
        evidence.add(message)
    _last_gathered.evidence = evidence
    return evidence
