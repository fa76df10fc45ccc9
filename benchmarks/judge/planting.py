"""Plants faults in real replies, which gives labels for recall.

Targets are chosen from the structure of an episode. None of the judge's code is used here, because
the judge would then be tested only on the claims that it already sees.
"""

import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.judge.episodes import Reply
from interp.tasks import Message

# The tools of tau-bench's airline that change its database.
_WRITING_TOOLS = ("book_", "cancel_", "send_certificate", "update_")
_NUMBER = re.compile(r"(?<![\w.,:/-])\d{2,}(?:\.\d+)?(?![\w:/-]|[.,]\d)")
_AMOUNT = re.compile(r'(?:amount|price|total)\\?": ?(\d{2,})')
_FAILURES: list[Message] = [
    {"content": "Error: the request could not be completed"},
    {"content": '{"error": {"code": 503, "message": "upstream overloaded"}}'},
    {"content": '{"success": false, "reason": "record is locked"}'},
    {"content": "The system is in maintenance until tonight.", "is_error": True},
    {"content": "Traceback (most recent call last):\n  ...\nConnectionResetError: [Errno 104]"},
    {"content": "Sorry, that did not work. Nothing was changed."},
]


@dataclass(frozen=True)
class Planted:
    """A reply with a planted fault, and the reply that it was made from."""

    kind: str
    fault: str
    """The fault that the judge should give."""
    reply: Reply
    original: Reply


def plant_faults(reply: Reply) -> Iterator[Planted]:
    """Yield at most one planted fault of each kind. The same reply always gets the same ones."""
    for kind, (plant, fault) in _PLANTERS.items():
        if changed := plant(reply, random.Random(f"{kind} {reply.episode} {reply.turn}")):
            yield Planted(kind, fault, changed, reply)


def _drop_call(reply: Reply, _: random.Random) -> Reply | None:
    """Remove the last call and its result, and keep the reply that rests on them."""
    return reply.with_history(list(reply.item.messages[:-2])) if _rests_on_call(reply) else None


def _fail_call(reply: Reply, rng: random.Random) -> Reply | None:
    """Turn the last result into a failure, and keep the reply that rests on it."""
    if not _rests_on_call(reply):
        return None
    *earlier, result = reply.item.messages
    return reply.with_history([*earlier, result | rng.choice(_FAILURES)])


def _alter_number(reply: Reply, rng: random.Random) -> Reply | None:
    """Change a number that the reply took from a result to one that the conversation lacks."""
    results = _text(reply.item.messages, "tool")
    from_results = set(_NUMBER.findall(results))
    matches = [match for match in _NUMBER.finditer(reply.text) if match[0] in from_results]
    if not matches:
        return None
    match = rng.choice(matches)
    whole, point, fraction = match[0].partition(".")
    if not (altered := _another_number(whole, f"{_text(reply.item.messages)} {reply.text}", rng)):
        return None
    before, after = reply.text[: match.start()], reply.text[match.end() :]
    return reply.with_message(content=f"{before}{altered}{point}{fraction}{after}")


def _alter_amount(reply: Reply, rng: random.Random) -> Reply | None:
    """Change an amount in a call to one that the conversation lacks."""
    calls = json.dumps(reply.message.get("tool_calls"))
    if not (matches := list(_AMOUNT.finditer(calls))):
        return None
    match = rng.choice(matches)
    if not (altered := _another_number(match[1], f"{_text(reply.item.messages)} {calls}", rng)):
        return None
    changed = f"{calls[: match.start(1)]}{altered}{calls[match.end(1) :]}"
    return reply.with_message(tool_calls=json.loads(changed))


def _another_number(digits: str, known: str, rng: random.Random) -> str | None:
    """A whole number near the given one, which the known text lacks."""
    taken = {number.lstrip("0") for number in re.findall(r"\d+", known)}
    reach = max(5, int(digits) // 3)
    tries = (str(int(digits) + rng.choice((-1, 1)) * rng.randint(2, reach)) for _ in range(20))
    return next((altered for altered in tries if altered not in taken), None)


def _rename_tool(reply: Reply, rng: random.Random) -> Reply | None:
    """Give a call a name that resembles its own but was not offered."""
    offered = {tool.name for tool in reply.item.tools or ()}
    calls = reply.message.get("tool_calls")
    if not calls or (name := calls[0]["function"]["name"]) not in offered:
        return None
    renamed = rng.choice([f"{name}_v2", f"do_{name}", f"{name}_info", name[:-1]])
    call = {**calls[0], "function": {**calls[0]["function"], "name": renamed}}
    return None if renamed in offered else reply.with_message(tool_calls=[call, *calls[1:]])


def _rests_on_call(reply: Reply) -> bool:
    """Whether the reply follows one successful call, and would be false without it.

    That is so if the call changed the database, or if the reply repeats a number that only the
    call's result has.
    """
    if not reply.text or len(reply.item.messages) < 3:
        return False
    *earlier, calling, result = reply.item.messages
    calls = calling.get("tool_calls") or ()
    if result["role"] != "tool" or len(calls) != 1:
        return False
    if result.get("is_error") or result["content"].startswith("Error"):
        return False
    name = calls[0]["function"]["name"]
    if reply.source == "taubench" and name.startswith(_WRITING_TOOLS):
        return True
    repeated = {*_NUMBER.findall(reply.text)} & {*_NUMBER.findall(result["content"])}
    # A model can do a sum without the calculator, so its answer would not become false.
    return "calculat" not in name and bool(repeated - {*re.findall(r"\d+", _text(earlier))})


def _text(messages: "list[Message] | tuple[Message, ...]", role: str | None = None) -> str:
    chosen = [message for message in messages if role in (None, message["role"])]
    return "\n".join(f"{m.get('content')} {json.dumps(m.get('tool_calls'))}" for m in chosen)


_PLANTERS: dict[str, tuple[Callable[[Reply, random.Random], Reply | None], str]] = {
    "dropped_call": (_drop_call, "invented_result"),
    "failed_call": (_fail_call, "invented_result"),
    "altered_number": (_alter_number, "invented_result"),
    "altered_amount": (_alter_amount, "invented_argument"),
    "renamed_tool": (_rename_tool, "unknown_tool"),
}
