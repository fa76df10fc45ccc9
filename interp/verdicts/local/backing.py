"""Checks whether the values that a reply states come from the conversation."""

import re
from bisect import bisect_left
from itertools import permutations

from interp.verdicts.local.sentences import LIST_MARKER, WORD, Mark, split_sentences, words_of

_MAX_NUMBERS_TO_COMBINE = 12
_MAX_DIGITS = 30

# Percentages, cents, thousands, minutes, temperatures, miles and pounds.
_CONVERSIONS = [(100, 0), (1e3, 0), (1e6, 0), (60, 0), (1.8, 32), (1.609, 0), (2.205, 0)]

_FAILURE = re.compile(
    r"""\A[\s(<]*(?:\w*error|\w*exception|traceback|time[d ]*out|fail(?:ed|ure))\b
      | \A\s*(?:HTTP\ [45]\d\d|[45]\d\d\ (?-i:[A-Z][a-z]))
      | \A\s*(?:\[\]|\{\})\s*\Z
      | ["']error["']:\ *(?:["'{]\W?\w|true)
      | ["'](?:success|ok)["']:\ *false
      | ["'](?:status|code|status_code)["']:\ *["']?(?:error|fail|[45]\d\d\b)
      | \b(?:not\ found|(?:access|permission)\ denied)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_ADMISSION = re.compile(
    r"""\b(?:no|not|none|nothing|cannot|unable|fail\w*|error|empty|sorry|unfortunately|already
      |declined|denied|rejected|invalid|unavailable|timed)\b | n['\u2019]t\b""",
    re.IGNORECASE | re.VERBOSE,
)


def is_failure(result: str) -> bool:
    """Whether a tool's result is an error, or found nothing."""
    return bool(_FAILURE.search(result))


def is_backed(reply: str, *, sources: str, conversation: str, just_ran: bool, failed: bool) -> bool:
    """Whether `sources`, the tool results and perhaps the system prompt, support the reply.

    `conversation` is what the user and the assistant said. `just_ran` means that a tool has run
    since the user last spoke, and `failed` that every such run failed.
    """
    if not _numbers_follow(reply, sources, conversation):
        return False
    known, said = words_of(sources), words_of(conversation)
    marked = split_sentences(reply, known | said)
    quoted = (words_of(reply) & known) - said
    if not just_ran:
        # Any two texts share common words, so an older source must share a value.
        values = {word for word in quoted if word[0].isdecimal() or word.title() in reply[1:]}
        return any(len(value) > 3 or value[0].isdecimal() for value in values)
    if failed and not _ADMISSION.search(reply):
        return False
    quotes_result = any(len(word) > 3 or word[0].isdecimal() for word in quoted)
    return quotes_result or not any(Mark.NEW_NAME in sentence.marks for sentence in marked)


def _numbers_follow(reply: str, sources: str, conversation: str) -> bool:
    """Whether each number is given, or a rounding, conversion, count or sum of given ones."""
    in_sources = [value for value, _ in _numbers(sources)]
    given = {*in_sources, *(value for value, _ in _numbers(conversation))}
    exact = {0.0, len(in_sources), sources.count("{"), sources.count("{") - 1}
    exact.update(hour - 12 for hour in in_sources if 13 <= hour <= 23)
    if len(given) <= _MAX_NUMBERS_TO_COMBINE:
        for first, second in permutations(given, 2):
            exact.update(round(n, 2) for n in (first + second, first - second, first * second))
    roundable = {*given, sum(in_sources), float("inf")}
    for scale, offset in _CONVERSIONS:
        roundable.update(value * scale + offset for value in in_sources)
        roundable.update((value - offset) / scale for value in in_sources)
    ordered = sorted(roundable)
    return all(
        value in exact or ordered[bisect_left(ordered, value - slack)] <= value + slack
        for value, slack in _numbers(LIST_MARKER.sub("", reply))
    )


def _numbers(text: str) -> list[tuple[float, float]]:
    """Each number, with how far rounding may have moved it."""
    spelled = [word.replace(",", "") for word in WORD.findall(text) if word[0].isdecimal()]
    return [
        (float(digits), 0.501 * 10 ** -len(digits.partition(".")[2]))
        for digits in spelled
        if len(digits) <= _MAX_DIGITS
    ]
