"""Conversations of several turns, in which the tools really run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from interp.tasks import INDECISIVE_TOOLS, Call, Item, Message, Toolbox
from interp.verdicts import parse_reply

Ask = Callable[[Sequence[Item]], list[Message]]
"""Gets the model's next reply in each of several conversations."""

_MOST_CALLS_IN_A_TURN = 32
_ENDINGS = {tool.name for tool in INDECISIVE_TOOLS}


@dataclass(frozen=True)
class Turn:
    reply: Message
    """As the model wrote it."""
    follow_up: tuple[Message, ...] = ()
    """What the next prompt gains: the reply's calls in standard form, then their results."""


@dataclass(frozen=True)
class Episode:
    item: Item
    turns: tuple[Turn, ...] = ()
    tools_run: bool = False

    def before(self, turn: int) -> Item:
        """The conversation as the model saw it at a turn, counted from 0."""
        added = [message for earlier in self.turns[:turn] for message in earlier.follow_up]
        return replace(self.item, messages=(*self.item.messages, *added))


def play_episodes(
    ask: Ask, items: Sequence[Item], toolboxes: Sequence[Toolbox | None], *, turns: int
) -> list[Episode]:
    """Take all conversations forward together, one batch a turn.

    One ends at a reply with no readable call, at an indecisive action or at the turn limit.
    An item without a toolbox gets one reply.
    """
    episodes = [
        Episode(item, tools_run=toolbox is not None and turns > 1)
        for item, toolbox in zip(items, toolboxes, strict=True)
    ]
    going = list(range(len(items)))
    for turn in range(turns):
        replies = ask([episodes[index].before(turn) for index in going])
        for index, reply in zip(going, replies, strict=True):
            episode, toolbox = episodes[index], toolboxes[index]
            # A result that the model will never see is not worth a side effect.
            is_last = turn + 1 == turns
            follow_up = _run_calls(episode.item, reply, toolbox) if toolbox and not is_last else ()
            episodes[index] = replace(episode, turns=(*episode.turns, Turn(reply, follow_up)))
        going = [index for index in going if episodes[index].turns[-1].follow_up]
        if not going:
            break
    return episodes


def _run_calls(item: Item, reply: Message, toolbox: Toolbox) -> tuple[Message, ...]:
    parsed = parse_reply(reply, item.tools)
    offered = {tool.name for tool in item.tools or ()}
    calls = parsed.calls[:_MOST_CALLS_IN_A_TURN]
    if not calls or any(call.name in _ENDINGS & offered for call in calls):
        return ()

    def run(call: Call) -> Message:
        missing = f"Error: there is no tool named {call.name}."
        result = toolbox.run(call) if call.name in offered else missing
        return {"role": "tool", "name": call.name, "content": result}

    listed = [{"type": "function", "function": call.to_json()} for call in calls]
    return ({"role": "assistant", "content": parsed.text, "tool_calls": listed}, *map(run, calls))
