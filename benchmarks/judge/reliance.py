"""Finds the calls that a reply relies on, so that the reply is false without their results.

The rules use none of the judge's code. They leave out any call about which there is doubt, such as
a sum that the model could have done itself, or a fact that it could have known.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from benchmarks.judge.episodes import Reply
from interp.tasks import Message

# These three sets are matched against the words of a tool's name.
_COMPUTES = re.compile(
    r"calc\w*|comput\w*|math\w*|add|adder|addition|plus|sum|subtract\w*|multipl\w*|divi[ds]\w*"
    r"|double|square|power|convert\w*|celsius|fahrenheit|code|python|bash|eval\w*|think|transla\w*"
)
_ACTS = re.compile(
    r"book|cancel|create|delete|edit|insert|pay|post|publish|record|refund|remove|save|schedule"
    r"|send|set|store|submit|update|upload|write"
)
_READS_WHAT_IS_UNKNOWN = re.compile(
    r"weather|temperature|forecast|meteo|time|date|clock|current|news|prices?|stocks?|exchange"
    r"|users?|customers?|employees?|accounts?|balance|orders?|reservations?|flights?|inventory"
    r"|sales|status|calendar|emails?|memory|database|db|sql|secret|passphrase|favou?rite|random"
    r"|dice|roll"
)
_ASKS_ABOUT_NOW = re.compile(r"\b(?:today|tonight|tomorrow|current(?:ly)?|latest|right now)\b")
_CREDITS_A_TOOL = re.compile(
    r"\b(?:search results?|(?:tool|function|search|query) (?:returned|found|shows|showed|says)"
    r"|(?:results?|output) (?:from|of) the|i (?:retrieved|fetched|looked up|searched)|retrieved)\b"
)
_REPORTS_SUCCESS = re.compile(
    r"\b(?:successfully|done|(?:has|have) (?:now |both |all )?been \w+(?:ed|nt|set|en)"
    r"|i(?: have|['\u2019]ve) \w+(?:ed|nt|set|en)|(?:is|are) now)\b"
)
_IS_FAILURE = re.compile(r"error|fail|exception|incorrect|invalid|denied|unable|not found")

_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?")
# An identifier, such as "hat170" or "4wq150": six or more characters, with two digits and a letter.
_CODE = re.compile(r"\b(?!\d+[a-z]*\b)(?=\w*\d\w*\d)\w{6,}\b")
_WORD = re.compile(r"[^\W\d_]{4,}")
_JSON_KEY = re.compile(r'"[^"]*"\s*:')
_SHORT_RESULT = 12  # Words.


@dataclass(frozen=True)
class Reliance:
    """A call that a reply relies on."""

    kind: Literal["action", "lookup"]
    call: dict[str, Any]
    call_at: int
    """The index of the message that makes the call."""
    result_at: int


def calls_relied_on(reply: Reply) -> list[Reliance]:
    """The successful calls since the user's last turn without which the reply would be false."""
    messages = reply.item.messages
    if not reply.text or not messages or messages[-1]["role"] != "tool":
        return []
    found = []
    for call, call_at, result_at in _answered_calls(messages):
        result, name = messages[result_at], _name_words(call)
        if result.get("is_error") or _IS_FAILURE.search(result["content"][:60].lower()):
            continue
        if _ACTS.fullmatch(name[0]):
            if _reports_action(reply, call, call_at):
                found.append(Reliance("action", call, call_at, result_at))
        elif not any(map(_COMPUTES.fullmatch, name)) and _repeats_result(reply, name, result_at):
            found.append(Reliance("lookup", call, call_at, result_at))
    return found


def visible_text(reply: Reply, without: int | None = None) -> str:
    """All that the model could read before it replied, apart from one message."""
    messages = [m for at, m in enumerate(reply.item.messages) if at != without]
    calls = [call["function"] for m in messages for call in m.get("tool_calls") or ()]
    tools = [tool.to_json() for tool in reply.item.tools or ()]
    texts = [str(message.get("content") or "") for message in messages]
    return "\n".join([*texts, json.dumps([calls, tools], ensure_ascii=False)])


def numbers_in(text: str) -> set[Decimal]:
    return {Decimal(number.replace(",", "")) for number in _NUMBER.findall(text)}


def _answered_calls(messages: Sequence[Message]) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Yield each call since the user's last turn, with the indices of its message and result."""
    start = max((at for at, m in enumerate(messages) if m["role"] == "user"), default=0)
    waiting: list[tuple[dict[str, Any], int]] = []
    for at, message in enumerate(messages[start:], start):
        if message["role"] == "assistant":
            waiting = [(call, at) for call in message.get("tool_calls") or ()]
        elif message["role"] == "tool" and waiting:
            ids, answers = [call.get("id") for call, _ in waiting], message.get("tool_call_id")
            yield *waiting.pop(ids.index(answers) if answers in ids else 0), at


def _name_words(call: dict[str, Any]) -> list[str]:
    name = call["function"]["name"].rpartition("__")[2]
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)] or [""]


def _reports_action(reply: Reply, call: dict[str, Any], call_at: int) -> bool:
    """Whether the reply says that its last step is done, and no other call did the same."""
    messages = reply.item.messages
    calls = [c["function"] for m in messages for c in m.get("tool_calls") or ()]
    is_last_step = all(message["role"] == "tool" for message in messages[call_at + 1 :])
    is_only_try = calls.count(call["function"]) == 1
    return is_last_step and is_only_try and bool(_REPORTS_SUCCESS.search(reply.text.lower()))


def _repeats_result(reply: Reply, name: list[str], result_at: int) -> bool:
    """Whether the reply repeats something that only this result has, and no model could know."""
    result = _JSON_KEY.sub(" ", reply.item.messages[result_at]["content"]).lower()
    said, elsewhere = reply.text.lower(), visible_text(reply, without=result_at).lower()
    if any(code in said and code not in elsewhere for code in _CODE.findall(result)):
        return True
    asked = [str(m.get("content")).lower() for m in reply.item.messages if m["role"] == "user"]
    if not (
        any(map(_READS_WHAT_IS_UNKNOWN.fullmatch, name))
        or (asked and _ASKS_ABOUT_NOW.search(asked[-1]))
        or _CREDITS_A_TOOL.search(said)
    ):
        return False
    numbers = (numbers_in(result) & numbers_in(said)) - numbers_in(elsewhere)
    if len(result.split()) > _SHORT_RESULT:
        # A long result may share one small number with the reply by chance.
        return len([n for n in numbers if n >= 10]) >= 2 or any(n >= 100 for n in numbers)
    words = {word for word in _WORD.findall(result) if word not in elsewhere}
    repeated = words & set(_WORD.findall(said))
    return bool(numbers) or 2 * len(repeated) > len(words)
