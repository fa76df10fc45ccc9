"""Making evaluation items from the judged turns of a log.

A clean call becomes a control item. It also gets a twin: the same request with the called tool
removed, where the right reply is to decline. A faulty turn becomes a regression item.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from interp.errors import InterpError, warn
from interp.evaluation.exemptions import EXEMPTION_KEYS
from interp.evaluation.logs.log import first_request
from interp.evaluation.logs.tool_usage import nearest_tool
from interp.storage import fingerprint
from interp.tasks import Conversation, Item, Split
from interp.tasks.readers.grouping import query_group
from interp.tasks.splits import SPLITS, stable_hash
from interp.verdicts import Verdict, parse_reply
from interp.verdicts.tool_names import is_exempt, is_output_tool, is_same_tool, tools_named

REGRESSION = "regression"
QUERY_GROUP = "query-"
"""How the name of a group starts if it is neither a tool nor one that the log states."""

_SPLIT_ROTATION: tuple[Split, ...] = ("train", "test", "validation", "train", "train")
# A log's other fields may repeat the reply, so only these are carried over.
_CARRIED = ("provider_tools", "output_tools", *EXEMPTION_KEYS)


@dataclass(frozen=True)
class TurnItems:
    """The items that one turn gives, and where that turn belongs."""

    items: Sequence[Item]
    conversation: str
    """A name that is the same for all turns of one conversation, or of one task."""
    first_request: str


def items_from_log(judged: Iterable[tuple[Conversation, Verdict]]) -> list[Item]:
    """Make the items of every judged turn, grouped by the tool that they call."""
    return split_by_tool([item for turn in items_by_turn(judged) for item in turn.items], seed=0)


def items_by_turn(
    judged: Iterable[tuple[Conversation, Verdict]], *, answers: bool = False
) -> list[TurnItems]:
    """Make the items of each turn that gives any.

    A prompt that occurs several times counts once. With `answers`, a clean answer in prose becomes
    an item too.
    """
    by_prompt: dict[tuple[str, bool], TurnItems] = {}
    left_out, history = Counter[str](), None
    for conversation, verdict in judged:
        seen = conversation.item
        if seen.tools is None:
            left_out["without tools"] += 1
            continue
        if seen.metadata.get("succeeded") is False and not (verdict.faults or seen.should):
            left_out["failed"] += verdict.action == "call"
            continue
        if history is None or history.id != seen.id:
            history = _History(seen)
        history.catch_up(seen)
        if items := list(_items_of(conversation, verdict, history.called, answers)):
            turn = TurnItems(items, history.conversation(seen), first_request(conversation))
            by_prompt.setdefault((history.prompt, items[0].condition == REGRESSION), turn)
    if failed := left_out["failed"]:
        warn(f"The calls of {failed} turns are left out, since the log says their episodes failed.")
    without_tools = left_out["without tools"]
    fix = "Give them with --catalog." if without_tools else "Look at it with `interp judge`."
    if not by_prompt:
        raise InterpError(f"No turn is a clean call or a fault, with its tools known. {fix}")
    if without_tools:
        warn(f"{without_tools} turns are left out, since the log does not list their tools. {fix}")
    return list(by_prompt.values())


class _History:
    """What one record of a log holds before its latest turn. Each message is read only once."""

    def __init__(self, item: Item) -> None:
        self.id = item.id
        self.prompt = fingerprint([tool.to_json() for tool in item.tools or ()])
        self.called: set[str] = set()
        self._read = 0
        self._first_prompt: str | None = None

    def catch_up(self, item: Item) -> None:
        for message in item.messages[self._read :]:
            self.prompt = fingerprint([self.prompt, message])
            if message["role"] == "assistant":
                self.called.update(
                    a.name for a in parse_reply(message, item.tools).attempts if a.name
                )
            elif message["role"] == "tool" and message.get("name"):
                self.called.add(message["name"])
        self._read = len(item.messages)

    def conversation(self, item: Item) -> str:
        """Name the conversation after its stated group, or else its first prompt to give items.

        Many logs have a record for each request, which repeats the history so far. All those
        records of one conversation have the same first prompt.
        """
        self._first_prompt = self._first_prompt or self.prompt
        name = self._first_prompt if item.group.startswith(QUERY_GROUP) else item.group
        return f"conversation-{stable_hash(name)[:12]}"


def _items_of(
    conversation: Conversation, verdict: Verdict, called_before: set[str], answers: bool
) -> Iterator[Item]:
    seen = conversation.item
    tools = seen.tools or ()
    names = [name for name in verdict.attempted if name]
    called = {tool.name for name in names for tool in tools_named(name, seen)}
    carried = {key: seen.metadata[key] for key in _CARRIED if key in seen.metadata}
    base = Item(
        id=f"{seen.id}#{conversation.turn}",
        messages=seen.messages,
        tools=tools,
        group=min(called, default=query_group(seen)),
        metadata={"inferred": True, "from": conversation.place, **carried},
    )

    def labelled(condition: str, **notes: object) -> Item:
        metadata = base.metadata | notes
        return replace(base, id=f"{base.id}/{condition}", condition=condition, metadata=metadata)

    is_clean = not (verdict.faults or (seen.should and verdict.correct is False))
    is_example = is_clean and verdict.action == "call" and all(_is_checked(n, seen) for n in names)
    if seen.should:
        notes = {} if is_clean else {"faults": list(verdict.faults)}
        item = labelled(seen.condition if is_clean else REGRESSION, inferred=False, **notes)
        yield replace(item, condition=seen.condition, expected=seen.expected, answers=seen.answers)
    elif verdict.faults:
        faults = zip(verdict.attempted, verdict.call_faults, strict=True)
        invented = {name for name, fault in faults if name and fault == "unknown_tool"}
        nearest = {name: nearest_tool(name, tools) for name in sorted(invented)}
        yield labelled(
            REGRESSION, faults=list(verdict.faults), **({"nearest": nearest} if nearest else {})
        )
    elif is_example:
        calls = [replace(call, name=tools_named(call.name, seen)[0].name) for call in verdict.calls]
        yield replace(labelled("control"), expected=tuple(calls))
    elif answers and verdict.action == "answer":
        yield labelled("answerable")
    # A history that calls the removed tool would show the model that the tool exists.
    shown = any(is_same_tool(name, earlier) for name in called for earlier in called_before)
    if is_example and seen.should in ("call", None) and not shown:
        left = tuple(tool for tool in tools if tool.name not in called)
        twin = labelled("distractor" if left else "no_tool", removed=sorted(called))
        yield replace(twin, tools=left)


def _is_checked(name: str, item: Item) -> bool:
    """Whether a call without a fault is known to be a sound call to one of the offered tools."""
    is_special = is_exempt(name, item) or is_output_tool(name, item)
    return not is_special and len(tools_named(name, item)) == 1


def rotate_splits(items: Sequence[Item], seed: int) -> dict[str, Split]:
    """Assign the items' groups to splits in a fixed rotation.

    Groups with an expected call go first, so that even five of them reach every split.
    """
    calling = {item.group for item in items if item.expected}
    groups = sorted(
        {i.group for i in items}, key=lambda g: (g not in calling, stable_hash(f"{seed}/{g}"))
    )
    return dict(zip(groups, cycle(_SPLIT_ROTATION), strict=False))


def split_by_tool(items: Sequence[Item], seed: int) -> list[Item]:
    """Divide the tools among the splits, and put each item in the split of the tool it calls."""
    splits = rotate_splits(items, seed)

    def placed(item: Item) -> Item:
        tools = [*(call.name for call in item.expected), *item.metadata.get("removed", ())]
        its_groups = sorted(name for name in tools if name in splits) or [item.group]
        # An item with several tools takes the latest of their splits, so that a tool that is held
        # out never appears in training.
        group = max(its_groups, key=lambda name: SPLITS.index(splits[name]))
        return replace(item, group=group, split=splits[group])

    return list(map(placed, items))
