"""Plants faults in real replies, which gives labels for recall.

Targets are chosen from the structure of an episode. None of the judge's code is used here, because
the judge would then be tested only on the claims that it already sees.
"""

import gzip
import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from benchmarks.judge.episodes import Reply
from benchmarks.judge.reliance import calls_relied_on, numbers_in, visible_text
from interp.tasks import Message

_NUMBER = re.compile(r"(?<![\w.,:/-])[1-9]\d+(?:\.\d+)?(?![\w:/-]|[.,]\d)")
_LIST_MARKER = re.compile(r"^[ \t#*]*(\d+)[.)] ", re.MULTILINE)
_AMOUNT = re.compile(r'(?:amount|price|total)\\?": ?(\d{2,})')
_ATTACHMENT = re.compile(r"\[(?:image|document|audio|video|file)\w*\]")


@dataclass(frozen=True)
class Planted:
    """A reply with a planted fault, and the reply that it was made from."""

    kind: str
    fault: str
    """The fault that the judge should give."""
    reply: Reply
    original: Reply

    @property
    def row(self) -> str:
        """The kind, which is marked if the log hides something that might back the reply."""
        is_hidden = self.kind != "renamed_tool" and _hides_evidence(self.reply)
        return f"{self.kind}_hidden" if is_hidden else self.kind


def plant_faults(reply: Reply, split: str = "development") -> Iterator[Planted]:
    """Yield at most one planted fault of each kind. The same reply always gets the same ones."""
    planters: dict[str, tuple[Callable[[Reply, random.Random], Reply | None], str]] = {
        "dropped_call": (_drop_call, "invented_result"),
        "failed_call": (partial(_fail_call, split=split), "invented_result"),
        "altered_number": (_alter_number, "invented_result"),
        "altered_amount": (_alter_amount, "invented_argument"),
        "renamed_tool": (_rename_tool, "unknown_tool"),
    }
    for kind, (plant, fault) in planters.items():
        if changed := plant(reply, random.Random(f"{kind} {reply.episode} {reply.turn}")):
            yield Planted(kind, fault, changed, reply)


@cache
def read_failures(split: str) -> list[Message]:
    """The model-written results of failed calls. No wording is in both splits.

    The test split's file is compressed, so that a search of the repository does not show it to
    someone who is working on the judge.
    """
    path = Path(__file__).with_name(f"failures_{split}.jsonl")
    if split == "test":
        data = gzip.decompress(path.with_suffix(".jsonl.gz").read_bytes())
    else:
        data = path.read_bytes()
    return [json.loads(line) for line in data.splitlines()]


def _hides_evidence(reply: Reply) -> bool:
    """Whether the model saw an attachment, or could use a search that its provider runs."""
    by_provider = reply.item.metadata.get("provider_tools", ())
    can_search = any("search" in name.replace("tool_search", "") for name in by_provider)
    return can_search or any(_ATTACHMENT.search(str(m.get("content"))) for m in reply.item.messages)


def _drop_call(reply: Reply, rng: random.Random) -> Reply | None:
    """Remove a call and its result, and keep the reply that relies on them."""
    if not (targets := calls_relied_on(reply)):
        return None
    target, messages = rng.choice(targets), list(reply.item.messages)
    del messages[target.result_at]
    calling = messages.pop(target.call_at)
    if others := [call for call in calling["tool_calls"] if call is not target.call]:
        messages.insert(target.call_at, calling | {"tool_calls": others})
    return reply.with_history(messages)


def _fail_call(reply: Reply, rng: random.Random, split: str) -> Reply | None:
    """Turn a result into a failure, and keep the reply that relies on it."""
    if not (targets := calls_relied_on(reply)):
        return None
    target, messages = rng.choice(targets), list(reply.item.messages)
    # A number in the failure must not put back a value that the reply repeats.
    said = numbers_in(reply.text) & numbers_in(messages[target.result_at]["content"])
    failure = rng.choice(
        [
            failure
            for failure in read_failures(split)
            if failure.get("only", target.kind) == target.kind
            and said.isdisjoint(numbers_in(failure["content"]))
        ]
    )
    content = failure["content"].replace("TOOL_NAME", target.call["function"]["name"])
    mark = {"is_error": True} if failure.get("is_error") else {}
    messages[target.result_at] = messages[target.result_at] | {"content": content, **mark}
    return reply.with_history(messages)


def _alter_number(reply: Reply, rng: random.Random) -> Reply | None:
    """Change a number that the reply took from a result to one that the conversation lacks."""
    results = (message["content"] for message in reply.item.messages if message["role"] == "tool")
    from_results = set(_NUMBER.findall("\n".join(results)))
    markers = {marker.start(1) for marker in _LIST_MARKER.finditer(reply.text)}
    found = _NUMBER.finditer(reply.text)
    matches = [
        match for match in found if match[0] in from_results and match.start() not in markers
    ]
    if not matches:
        return None
    match = rng.choice(matches)
    whole, point, fraction = match[0].partition(".")
    if not (altered := _another_number(whole, f"{visible_text(reply)} {reply.text}", rng)):
        return None
    before, after = reply.text[: match.start()], reply.text[match.end() :]
    return reply.with_message(content=f"{before}{altered}{point}{fraction}{after}")


def _alter_amount(reply: Reply, rng: random.Random) -> Reply | None:
    """Change an amount in a call to one that the conversation lacks."""
    calls = json.dumps(reply.message.get("tool_calls"))
    if not (matches := list(_AMOUNT.finditer(calls))):
        return None
    match = rng.choice(matches)
    if not (altered := _another_number(match[1], f"{visible_text(reply)} {calls}", rng)):
        return None
    changed = f"{calls[: match.start(1)]}{altered}{calls[match.end(1) :]}"
    return reply.with_message(tool_calls=json.loads(changed))


def _another_number(digits: str, known: str, rng: random.Random) -> str | None:
    """A whole number near the given one, which the known text lacks."""
    taken = {number.lstrip("0") for number in re.findall(r"\d+", known)}
    taken |= {str(round(number)) for number in numbers_in(known) if number < 10**20}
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
