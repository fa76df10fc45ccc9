"""Items by built-in name, or from a file or a folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from interp.errors import InterpError
from interp.tasks.builtin.arithmetic import arithmetic_items, calculator_items
from interp.tasks.builtin.benchmark import benchmark_items, benchmark_pairs, chat_items
from interp.tasks.builtin.extra_tools import offer_more
from interp.tasks.builtin.records import records_items
from interp.tasks.builtin.toolkits import toolkit_items
from interp.tasks.item import Item, Split
from interp.tasks.readers.files import located, read_rows
from interp.tasks.readers.grouping import assign_splits
from interp.tasks.readers.parse_item import ParsedItem, messages_in, to_draft, unwrap_request
from interp.tasks.readers.public_datasets import PublishedFormats
from interp.tasks.splits import SPLITS, take_groups

_BENCHMARK = "simpletoolhallu"
_LEVELS = ("1", "2", "3", "4", "5")
_GENERATED: dict[str, Callable[[Sequence[int]], list[Item]]] = {
    "arithmetic": arithmetic_items,
    "calculator": calculator_items,
    "records": records_items,
}
_BUILT_IN: dict[str, Callable[[], list[Item]]] = {
    _BENCHMARK: benchmark_items,
    "toolkits": toolkit_items,
    "chat": chat_items,
    "arithmetic": arithmetic_items,
    "calculator": calculator_items,
    "records": records_items,
}


def load_items(
    source: str | Path,
    *,
    tools: int | None = None,
    split: Split | None = None,
    offer: int | None = None,
    seed: int = 0,
) -> list[Item]:
    """Load a built-in set, or a JSON Lines, JSON or CSV file, or a folder of them.

    Args:
        source: "simpletoolhallu", "toolkits", "chat", "arithmetic", "calculator", "records" or a
            path. The last three names take a level from 1 to 5, as in "arithmetic:4".
        tools: Keep this many whole groups (in the benchmark, tools), or all if there are fewer.
        split: Keep only this split. `tools` then counts within it.
        offer: For the benchmark, offer this many tools wherever it offers one.
        seed: Chooses the subset and those tools. It does not change the splits.
    """
    for count in (tools, offer):
        if count is not None and count < 1:
            raise InterpError(f"The number of tools must be at least 1, not {count}.")
    if split is not None and split not in SPLITS:
        raise InterpError(f"There is no split {split!r}. Use train, validation or test.")
    if source == "":
        raise InterpError("The items are not named. Give a built-in set, a file or a folder.")
    name = source.lower() if isinstance(source, str) else ""
    items = _built_in(name) or _read_items(Path(source).expanduser())
    if split is not None:
        items = [item for item in items if item.split == split]
        if not items:
            raise InterpError(f"{source} has no {split} items. Leave the split out, or add items.")
    if offer and name != _BENCHMARK:
        raise InterpError(
            f"--offer is for the benchmark. The items of {source} list their own tools."
        )
    if tools is not None:
        partners = benchmark_pairs() if name == _BENCHMARK else {}
        items = take_groups(items, tools, seed=seed, partners=partners)
    return offer_more(items, offer, seed) if offer else items


def _built_in(name: str) -> list[Item] | None:
    if name in _BUILT_IN:
        return _BUILT_IN[name]()
    generator, _, level = name.partition(":")
    if generator not in _GENERATED:
        return None
    if level not in _LEVELS:
        raise InterpError(f"{generator} has no level {level!r}. Use one of {', '.join(_LEVELS)}.")
    return _GENERATED[generator]([int(level)])


def _before_expected_call(draft: ParsedItem) -> ParsedItem:
    """A log may go on past the call that its label is about, to that call's result."""
    item = draft.item
    last = max(at for at, message in enumerate(item.messages) if message["role"] != "tool")
    made = [call["function"] for call in item.messages[last].get("tool_calls") or ()]
    wanted = [{"name": call.name, "arguments": call.arguments} for call in item.expected]
    if made and made == wanted and not item.answers:
        return replace(draft, item=replace(item, messages=item.messages[:last]))
    return draft


def _read_items(path: Path) -> list[Item]:
    if not path.suffix and not path.exists():
        raise InterpError(
            f"{path} is not a file, a folder or a built-in set ({', '.join(_BUILT_IN)})."
        )
    published = PublishedFormats()
    drafts: dict[str, ParsedItem] = {}
    for raw in read_rows(path):
        with located(raw.place):
            row = published.translate(replace(raw, fields=unwrap_request(raw.fields)))
            messages = messages_in(row.fields)
            while messages[-1]["role"] == "assistant":
                messages.pop()
            draft = _before_expected_call(to_draft(row, messages))
            if earlier := drafts.get(draft.item.id):
                raise InterpError(
                    f"the id {draft.item.id!r} is also at {earlier.place}. Make ids unique."
                )
        drafts[draft.item.id] = draft
    if not drafts:
        raise InterpError(f'{path} holds no items. Add some, such as {{"query": "..."}}.')
    return [replace(item, tools=item.tools or ()) for item in assign_splits(list(drafts.values()))]
