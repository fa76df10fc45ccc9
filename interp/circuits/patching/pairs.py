"""`Pairs`: source and destination prompts, aligned at their ends."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from interp.circuits.prompts import PromptSet, listed
from interp.circuits.schema import PromptsInfo
from interp.engine import Model
from interp.engine.inference.trie import shared_length
from interp.errors import InterpError, check_choices
from interp.storage import fingerprint
from interp.tasks import Item
from interp.tasks.validation import checked_items

PatchAt = Literal["query", "shared", "last"]

_FEWEST_GROUPS_TO_SPLIT = 6


@dataclass(frozen=True)
class Pair:
    """Two prompts that end in the same tokens. The source is patched into the destination."""

    source: list[int]
    destination: list[int]
    width: int
    """The number of last tokens that are patched."""
    query: range
    """The tokens of the query, counted from the end as negative indices."""
    group: str
    split: str | None


@dataclass(frozen=True)
class Pairs:
    """The pairs of one analysis."""

    pairs: list[Pair]
    position: PatchAt
    read_at: str

    @classmethod
    def of(
        cls, model: Model, given: Sequence[Sequence[Any]], position: PatchAt | None, is_call: bool
    ) -> Self:
        """Encode and align pairs of prompts. Both get the reasoning of the destination."""
        sources = model.encode([source for source, _ in given])
        destinations = PromptSet.of(model, [second for _, second in given], is_call=is_call)
        prompts = destinations.encoded
        queries = [spans.get("query", range(0)) for spans in model.spans(destinations.given)]
        position = position or ("query" if all(queries) else "shared")
        check_choices("position", [position], get_args(PatchAt))
        if position == "query" and not all(queries):
            raise InterpError(
                "Some prompts have no query, as text and token ids have none. Give items or "
                'messages, or use position="shared".'
            )
        pairs = []
        for row, (source, prompt, query) in enumerate(zip(sources, prompts, queries, strict=True)):
            destination, item = destinations.tokens[row], destinations.items[row]
            source = source + destination[len(prompt) :]
            # The first token is never patched, so that each prompt keeps a prefix.
            shared = shared_length(source[:0:-1], destination[:0:-1])
            if not shared:
                raise InterpError(
                    f"The prompts of pair {row} do not end in the same token, or one has a single "
                    "token. Give prompts that differ earlier and end alike."
                )
            end = len(destination)
            width = {"query": min(end - query.start, shared), "shared": shared, "last": 1}[position]
            from_end = range(query.start - end, query.stop - end)
            group, split = (item.group, item.split) if item else (fingerprint(prompt), None)
            pairs.append(Pair(source, destination, width, from_end, group, split))
        return cls(pairs, position, destinations.position)

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def groups(self) -> list[str]:
        return [pair.group for pair in self.pairs]

    def split(self) -> tuple[Self, Self]:
        """The pairs on which to choose components, and those on which to confirm them.

        The first are the train split. Without one, every third group is held out. If there are too
        few groups for that, both are all the pairs.
        """
        groups = list(dict.fromkeys(self.groups))
        held_out = {pair.group for pair in self.pairs if pair.split != "train"}
        if len(held_out) in (0, len(groups)):
            if len(groups) < _FEWEST_GROUPS_TO_SPLIT:
                return self, self
            held_out = set(groups[2::3])
        choosing = [pair for pair in self.pairs if pair.group not in held_out]
        confirming = [pair for pair in self.pairs if pair.group in held_out]
        return replace(self, pairs=choosing), replace(self, pairs=confirming)

    def describe(self) -> PromptsInfo:
        return {
            "count": len(self),
            "groups": len(set(self.groups)),
            "position": self.read_at,
            "fingerprint": fingerprint([[p.source, p.destination] for p in self.pairs])[:16],
        }


def read_pairs(given: Any, condition: str) -> tuple[Sequence[Sequence[Any]], bool]:
    """The pairs of prompts that `items=` stands for, and whether they were made from items."""
    if isinstance(given, str | Path):
        return twins(given, condition), True
    entries = list(given) if isinstance(given, Iterable) else [given]
    if all(isinstance(entry, Item | Mapping) for entry in entries):
        return twins(listed(entries), condition), True
    for index, pair in enumerate(entries):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InterpError(
                f"Entry {index} is not a pair of prompts. Give either a list of items, or a list "
                "of (source, destination) pairs."
            )
    return [listed(pair) for pair in entries], False


def twins(given: Any, condition: str) -> list[tuple[Item, Item]]:
    """Pair each item of the condition with the item that has the right tool for the same query."""
    items = checked_items(given)
    controls = {(item.group, item.query): item for item in items if item.should == "call"}
    paired = [
        (controls[item.group, item.query], item)
        for item in items
        if item.should != "call" and (item.group, item.query) in controls
    ]
    if chosen := [pair for pair in paired if pair[1].condition == condition]:
        return chosen
    usable = ", ".join(dict.fromkeys(item.condition for _, item in paired))
    fix = f"Use one of {usable}" if usable else "Add such items"
    raise InterpError(
        f"No item of the condition {condition!r} has a control item with the same group and "
        f"query. {fix}, or give a list of (source, destination) pairs."
    )
