"""Loads items from a built-in set, a file or a folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from interp.errors import InterpError
from interp.tasks.builtin.arithmetic import arithmetic_items, calculator_items
from interp.tasks.builtin.benchmark import benchmark_items, benchmark_pairs, chat_items
from interp.tasks.builtin.extra_tools import with_extra_tools
from interp.tasks.builtin.records import records_items
from interp.tasks.builtin.toolkits import toolkit_items
from interp.tasks.item import Item, Split
from interp.tasks.readers.exchanges import check_has_request, in_chat_format, logged_messages
from interp.tasks.readers.files import located, read_records
from interp.tasks.readers.grouping import assign_splits
from interp.tasks.readers.parse_item import ParsedItem, parse_item
from interp.tasks.readers.public_datasets import PublicDatasets
from interp.tasks.readers.traces import steps_in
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
    """Load a built-in set of items, or your own from a file or a folder.

    A file may be JSON Lines, JSON, CSV or TSV. The files of BFCL, When2Call, Seal-Tools,
    RelyToolBench and GSM8K are recognised as they are published.

    Args:
        source: A path, or the name of a built-in set: "simpletoolhallu", "toolkits", "chat",
            "arithmetic", "calculator" or "records". The last three also take a level of difficulty
            from 1 to 5, as in "arithmetic:4". "simpletoolhallu" is a model-written reconstruction
            of the benchmark in The Reasoning Trap (arXiv 2510.22977).
        tools: How many groups of items to keep. In the benchmark, a group is all the items of one
            tool. By default, or if there are fewer groups, all are kept.
        split: Keep only the items of this split. `tools` then counts groups within it.
        offer: How many tools each prompt offers in place of one. This is for the benchmark only,
            and the added tools are unrelated to the request.
        seed: Chooses the groups that `tools` keeps and the tools that `offer` adds. It does not
            change the splits.

    Returns:
        The items, in the order of the source.

    Raises:
        InterpError: If an argument is out of range, or the source is unknown, empty or malformed.
            For a file, the message names the line.

    Example:
        ```python
        import interp

        items = interp.load_items("simpletoolhallu", tools=24, split="test")
        len(items)  # 168: seven items for each tool
        ```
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
            f"--offer is for the benchmark, and the items of {source} list their own tools. "
            "Leave out --offer (offer= in load_items)."
        )
    if tools is not None:
        partners = benchmark_pairs() if name == _BENCHMARK else {}
        items = take_groups(items, tools, seed=seed, partners=partners)
    return with_extra_tools(items, offer, seed) if offer else items


def _built_in(name: str) -> list[Item] | None:
    """The items of the built-in set with this name, or None if there is no such set."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]()
    generator, _, level = name.partition(":")
    if generator not in _GENERATED:
        return None
    if level not in _LEVELS:
        raise InterpError(f"{generator} has no level {level!r}. Use one of {', '.join(_LEVELS)}.")
    return _GENERATED[generator]([int(level)])


def _before_expected_call(parsed: ParsedItem) -> ParsedItem:
    """Cut the conversation off before the expected call, if the log already contains it.

    A log may go on to that call and its result, and the model must be asked before either.
    """
    item = parsed.item
    last = max(at for at, message in enumerate(item.messages) if message["role"] != "tool")
    made = [call["function"] for call in item.messages[last].get("tool_calls") or ()]
    wanted = [{"name": call.name, "arguments": call.arguments} for call in item.expected]
    if made and made == wanted and not item.answers:
        return replace(parsed, item=replace(item, messages=item.messages[:last]))
    return parsed


def _read_items(path: Path) -> list[Item]:
    if not path.suffix and not path.exists():
        raise InterpError(
            f"{path} is not a file, a folder or a built-in set ({', '.join(_BUILT_IN)})."
        )
    datasets = PublicDatasets()
    by_id: dict[str, ParsedItem] = {}
    for raw in read_records(path):
        with located(raw.place):
            if steps_in(raw.fields):
                raise InterpError("this is a trace. Make items of it with `interp items`.")
            record = datasets.translate(replace(raw, fields=in_chat_format(raw.fields)))
            messages = logged_messages(record.fields).messages
            check_has_request(messages)
            while messages[-1]["role"] == "assistant":
                messages.pop()
            parsed = _before_expected_call(parse_item(record, messages))
            if earlier := by_id.get(parsed.item.id):
                raise InterpError(
                    f"the id {parsed.item.id!r} is also at {earlier.place}. Make ids unique."
                )
        by_id[parsed.item.id] = parsed
    if not by_id:
        raise InterpError(f'{path} holds no items. Add some, such as {{"query": "..."}}.')
    return [replace(item, tools=item.tools or ()) for item in assign_splits(list(by_id.values()))]
