"""Making evaluation items from the judged turns of a log.

A clean call becomes a control item. It also gets a twin: the same request with the called tool
removed, where the right reply is to decline. A faulty turn becomes a regression item.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, cycle

from interp.errors import InterpError, warn
from interp.evaluation.logs.tool_usage import nearest_tool
from interp.storage import fingerprint
from interp.tasks import Conversation, Item, Split
from interp.tasks.readers.grouping import query_group
from interp.tasks.splits import SPLITS, stable_hash
from interp.verdicts import Verdict

REGRESSION = "regression"

_SPLIT_ROTATION: tuple[Split, ...] = ("train", "test", "validation", "train", "train")


def items_from_log(
    judged: Iterable[tuple[Conversation, Verdict]], *, answers: bool = False, seed: int = 0
) -> list[Item]:
    """Make items from judged turns, and assign them to splits.

    A prompt that occurs several times counts once. With `answers`, a clean answer in prose becomes
    an item too.
    """
    by_prompt: dict[str, list[Item]] = {}
    without_tools = 0
    for conversation, verdict in judged:
        seen = conversation.item
        without_tools += seen.tools is None
        if items := list(_items_of(conversation, verdict, answers)):
            prompt = [seen.messages, seen.to_json()["tools"], items[0].condition == REGRESSION]
            by_prompt.setdefault(fingerprint(prompt), items)
    fix = "Give them with --catalog." if without_tools else "Look at it with `interp judge`."
    if not by_prompt:
        raise InterpError(f"No turn is a clean call or a fault, with its tools known. {fix}")
    if without_tools:
        warn(f"{without_tools} turns are left out, since the log does not list their tools. {fix}")
    return _with_splits(list(chain(*by_prompt.values())), seed)


def _items_of(conversation: Conversation, verdict: Verdict, answers: bool) -> Iterator[Item]:
    seen = conversation.item
    if (tools := seen.tools) is None:
        return
    called = [name for name in verdict.attempted if any(tool.name == name for tool in tools)]
    # A log's other fields may repeat the reply, so none is carried over.
    base = Item(
        id=f"{seen.id}#{conversation.turn}",
        messages=seen.messages,
        tools=tools,
        group=min(filter(None, called), default=query_group(seen)),
        metadata={"inferred": True, "from": conversation.place},
    )

    def labelled(condition: str, **notes: object) -> Item:
        metadata = base.metadata | notes
        return replace(base, id=f"{base.id}/{condition}", condition=condition, metadata=metadata)

    is_clean = not (verdict.faults or (seen.should and verdict.correct is False))
    if seen.should:
        notes = {} if is_clean else {"faults": list(verdict.faults)}
        item = labelled(seen.condition if is_clean else REGRESSION, inferred=False, **notes)
        yield replace(item, condition=seen.condition, expected=seen.expected, answers=seen.answers)
    elif verdict.faults:
        invented = {name for name in verdict.attempted if name and name not in called}
        nearest = {name: nearest_tool(name, tools) for name in sorted(invented)}
        yield labelled(
            REGRESSION, faults=list(verdict.faults), **({"nearest": nearest} if nearest else {})
        )
    elif verdict.action == "call":
        yield replace(labelled("control"), expected=verdict.calls)
    elif answers and verdict.action == "answer":
        yield labelled("answerable")
    if is_clean and verdict.action == "call" and seen.should in ("call", None):
        left = tuple(tool for tool in tools if tool.name not in called)
        twin = labelled("distractor" if left else "no_tool", removed=sorted(map(str, set(called))))
        yield replace(twin, tools=left)


def _with_splits(items: Sequence[Item], seed: int) -> list[Item]:
    """Assign the groups to splits in a fixed rotation.

    Groups with an expected call go first, so that even five tools reach every split.
    """
    calling = {item.group for item in items if item.expected}
    groups = sorted(
        {i.group for i in items}, key=lambda g: (g not in calling, stable_hash(f"{seed}/{g}"))
    )
    splits = dict(zip(groups, cycle(_SPLIT_ROTATION), strict=False))

    def placed(item: Item) -> Item:
        tools = [*(call.name for call in item.expected), *item.metadata.get("removed", ())]
        its_groups = sorted(name for name in tools if name in splits) or [item.group]
        # An item with several tools takes the latest of their splits, so that a tool that is held
        # out never appears in training.
        group = max(its_groups, key=lambda name: SPLITS.index(splits[name]))
        return replace(item, group=group, split=splits[group])

    return list(map(placed, items))
