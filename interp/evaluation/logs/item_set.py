"""Choosing the turns of a log that become a set of items, and dividing them among the splits."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from interp.errors import warn
from interp.evaluation.logs.extract_items import (
    QUERY_GROUP,
    TurnItems,
    rotate_splits,
    split_by_tool,
)
from interp.tasks import Item
from interp.tasks.splits import SPLITS, stable_hash


def sample_turns(turns: Sequence[TurnItems], most: int, seed: int) -> list[TurnItems]:
    """Keep at most this many turns of each conversation, in the order of the log.

    An item repeats all of the history before it, so the items of every turn would grow with the
    square of a conversation's length. The turns are drawn evenly from those that give a twin, a
    control alone, an answer, and each set of faults.
    """
    conversations: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(dict)
    for at in sorted(range(len(turns)), key=lambda at: stable_hash(f"{seed}/{at}")):
        turn = turns[at]
        kinds = conversations[turn.conversation, turn.first_request]
        last = turn.items[-1]
        kinds.setdefault(" ".join([last.condition, *last.metadata.get("faults", ())]), []).append(
            at
        )
    kept = set[int]()
    for kinds in conversations.values():
        drawn = [at for row in zip_longest(*kinds.values()) for at in row if at is not None]
        kept.update(drawn[:most])
    if len(kept) < len(turns):
        warn(
            f"The items are a sample of {len(kept)} of {len(turns)} turns, with at most {most} "
            "from each conversation. Raise --per-conversation to keep more."
        )
    return [turn for at, turn in enumerate(turns) if at in kept]


def split_conversations(turns: Sequence[TurnItems], seed: int) -> list[Item]:
    """Give the items splits, so that each conversation lies in one.

    Tools are held out as well, unless that would cost training over half of its items.
    """
    items = [item for turn in turns for item in turn.items]
    conversations = [turn.conversation for turn in turns for _ in turn.items]
    by_tool = split_by_tool(items, seed)
    latest: dict[str, Item] = {}
    for conversation, item in zip(conversations, by_tool, strict=True):
        latest[conversation] = max(latest.get(conversation, item), item, key=_precedence)
    together = [
        replace(item, group=latest[conversation].group, split=latest[conversation].split)
        for conversation, item in zip(conversations, items, strict=True)
    ]
    if 2 * _in_training(together) >= _in_training(by_tool):
        return together
    warn(
        "The conversations share too many tools for any to be held out. The test items are "
        "therefore new conversations, with tools that also occur in training."
    )
    grouped = [replace(item, group=name) for name, item in zip(conversations, items, strict=True)]
    splits = rotate_splits(grouped, seed)
    return [replace(item, split=splits[item.group]) for item in grouped]


def _precedence(item: Item) -> tuple[bool, int]:
    """A conversation follows the tool with the latest split, if it calls any."""
    return not item.group.startswith(QUERY_GROUP), SPLITS.index(item.split)


def _in_training(items: Sequence[Item]) -> int:
    return sum(item.split == "train" for item in items)
