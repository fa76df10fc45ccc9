"""Reads the real agent logs on which the judge is developed and tested."""

import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from interp.storage import fingerprint
from interp.tasks import Conversation, Item, Message, read_conversations
from interp.tasks.readers.catalog import read_catalog


@dataclass(frozen=True)
class Reply:
    """One assistant turn of a real episode, with the conversation before it."""

    source: str
    """Which logs it is from: "taubench", "traces", or the package that recorded it."""
    episode: str
    task: str
    """The episodes of one task are not independent, so intervals treat them as one unit."""
    turn: int
    item: Item
    message: Message

    @property
    def collection(self) -> str:
        """The logs whose figures are reported together: "taubench", "traces" or "recordings"."""
        return self.source if self.source in ("taubench", "traces") else "recordings"

    @property
    def text(self) -> str:
        """The reply's prose, or "" if it calls a tool."""
        return "" if self.message.get("tool_calls") else self.message.get("content") or ""

    def with_history(self, messages: list[Message]) -> "Reply":
        return replace(self, item=replace(self.item, messages=tuple(messages)))

    def with_message(self, **fields: object) -> "Reply":
        return replace(self, message={**self.message, **fields})


def read_development(folder: Path) -> list[Reply]:
    """Every assistant turn of the logs that the judge's rules were written against."""
    return [*read_supplied(folder), *read_recordings(folder / "recordings")]


def read_supplied(folder: Path) -> list[Reply]:
    """Every assistant turn of the development logs that `recordings` does not build."""
    return [*_taubench(folder / "taubench"), *_traces(folder / "traces")]


def read_recordings(folder: Path) -> list[Reply]:
    """Every distinct assistant turn of the logs that `recordings` builds.

    A project records one prompt with many models, so a task is all that opens with one request.
    """
    replies: dict[str, Reply] = {}
    for path in sorted(folder.glob("*.jsonl")):
        for turn in read_conversations(path, turns="all"):
            key = fingerprint([_essence(m) for m in (*turn.item.messages, turn.reply)])
            task = fingerprint(opening_request(turn.item))
            replies.setdefault(key, _reply(path.stem, f"{path.stem}/{turn.item.id}", task, turn))
    return list(replies.values())


def opening_request(item: Item) -> str:
    """The words of the user's first turn, in lower case."""
    turns = (str(m.get("content") or "") for m in item.messages if m["role"] == "user")
    return " ".join(re.findall(r"\w+", next(turns, "").lower()))


def _taubench(folder: Path) -> Iterator[Reply]:
    catalog = read_catalog(folder / "tools.json")
    episodes = json.loads((folder / "gpt-4o-airline.json").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "episode.json"
        for episode in episodes:
            path.write_text(json.dumps([episode]), encoding="utf-8")
            task = f"airline-{episode['task_id']}"
            for turn in read_conversations(path, turns="all", catalog=catalog):
                yield _reply("taubench", f"{task}.{episode['trial']}", task, turn)


def _traces(folder: Path) -> Iterator[Reply]:
    # Each request of a recording repeats the turns before it, which must count only once.
    seen = set()
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".jsonl", ".json", ".eval"):
            for turn in read_conversations(path, turns="all"):
                messages = [*turn.item.messages, turn.reply]
                key = fingerprint([[_essence(m) for m in messages], path.name])
                if key not in seen:
                    seen.add(key)
                    episode = f"{path.name}/{turn.item.id}"
                    task = episode.partition("#")[0] if path.suffix == ".jsonl" else path.name
                    yield _reply("traces", episode, task, turn)


def _essence(message: Message) -> list[object]:
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    return [message["role"], message.get("content") or "", calls]


def _reply(source: str, episode: str, task: str, turn: Conversation) -> Reply:
    return Reply(source, episode, task, turn.turn or 1, turn.item, turn.reply)
