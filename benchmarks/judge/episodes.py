"""Reads the real agent logs on which the judge is measured, split into development and test."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from interp.storage import fingerprint
from interp.tasks import Conversation, Item, Message, read_conversations
from interp.tasks.readers.catalog import read_catalog

_TEST_TRACES = ("gemini", "openai-responses", "inspect", "google-", "vertex-", "microsoft-")


@dataclass(frozen=True)
class Reply:
    """One assistant turn of a real episode, with the conversation before it."""

    source: str
    """Which logs it is from: "taubench" or "traces"."""
    episode: str
    task: str
    """The episodes of one task are not independent, so intervals treat them as one unit."""
    turn: int
    item: Item
    message: Message

    @property
    def text(self) -> str:
        """The reply's prose, or "" if it calls a tool."""
        return "" if self.message.get("tool_calls") else self.message.get("content") or ""

    def with_history(self, messages: list[Message]) -> "Reply":
        return replace(self, item=replace(self.item, messages=tuple(messages)))

    def with_message(self, **fields: object) -> "Reply":
        return replace(self, message={**self.message, **fields})


def read_replies(folder: Path, *, test: bool) -> list[Reply]:
    """Every assistant turn of one split. Whole tasks and whole providers are kept apart."""
    return [*_taubench(folder / "taubench", test), *_traces(folder / "traces", test)]


def _taubench(folder: Path, test: bool) -> Iterator[Reply]:
    catalog = read_catalog(folder / "tools.json")
    episodes = json.loads((folder / "gpt-4o-airline.json").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "episode.json"
        for episode in episodes:
            if episode["task_id"] % 2 == test:
                path.write_text(json.dumps([episode]), encoding="utf-8")
                task = f"airline-{episode['task_id']}"
                for turn in read_conversations(path, turns="all", catalog=catalog):
                    yield _reply("taubench", f"{task}.{episode['trial']}", task, turn)


def _traces(folder: Path, test: bool) -> Iterator[Reply]:
    # Each request of a recording repeats the turns before it, which must count only once.
    seen = set()
    for path in sorted(folder.rglob("*")):
        is_log = path.suffix in (".jsonl", ".json", ".eval")
        if is_log and path.name.startswith(_TEST_TRACES) == test:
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
