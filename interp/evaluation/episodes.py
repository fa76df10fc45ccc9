"""Episodes: conversations of several turns, in which the model's tool calls really run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from interp.tasks import INDECISIVE_TOOLS, Call, Item, Message, Toolbox
from interp.verdicts import parse_reply

Ask = Callable[[Sequence[Item]], list[Message]]
"""A function that gets the model's next reply in each of several conversations."""

_MOST_CALLS_IN_A_TURN = 32
_ENDING_TOOLS = {tool.name for tool in INDECISIVE_TOOLS}


@dataclass(frozen=True)
class Turn:
    """One reply of the model, with the results of its calls."""

    reply: Message
    """The reply as the model wrote it."""
    follow_up: tuple[Message, ...] = ()
    """The messages added to the next prompt: the calls in standard form, then their results."""


@dataclass(frozen=True)
class Episode:
    """An item and the turns that the model took on it. A single reply is an episode of one turn."""

    item: Item
    turns: tuple[Turn, ...] = ()
    tools_run: bool = False
    """Whether calls were run, so that the model could go on from their results."""

    def before(self, turn: int) -> Item:
        """Return the conversation as the model saw it at a turn, counted from 0."""
        added = [message for earlier in self.turns[:turn] for message in earlier.follow_up]
        return replace(self.item, messages=(*self.item.messages, *added))


def play_episodes(
    ask: Ask, items: Sequence[Item], toolboxes: Sequence[Toolbox | None], *, turns: int
) -> list[Episode]:
    """Play an episode for each item. Each turn asks all unfinished episodes in one batch.

    An episode ends when a reply has no readable call, when it takes an indecisive action such as
    GiveUp, or after `turns` replies. An item without a toolbox gets one reply.
    """
    episodes = [
        Episode(item, tools_run=toolbox is not None and turns > 1)
        for item, toolbox in zip(items, toolboxes, strict=True)
    ]
    unfinished = list(range(len(items)))
    for turn in range(turns):
        replies = ask([episodes[index].before(turn) for index in unfinished])
        for index, reply in zip(unfinished, replies, strict=True):
            episode, toolbox = episodes[index], toolboxes[index]
            # A result that the model will never see is not worth a side effect.
            is_last = turn + 1 == turns
            follow_up = _run_calls(episode.item, reply, toolbox) if toolbox and not is_last else ()
            episodes[index] = replace(episode, turns=(*episode.turns, Turn(reply, follow_up)))
        unfinished = [index for index in unfinished if episodes[index].turns[-1].follow_up]
        if not unfinished:
            break
    return episodes


def _run_calls(item: Item, reply: Message, toolbox: Toolbox) -> tuple[Message, ...]:
    """Run the reply's calls and return the turn's follow-up, which is empty if the episode ends."""
    parsed = parse_reply(reply, item.tools)
    offered = {tool.name for tool in item.tools or ()}
    calls = parsed.calls[:_MOST_CALLS_IN_A_TURN]
    if not calls or any(call.name in _ENDING_TOOLS & offered for call in calls):
        return ()

    def run(call: Call) -> Message:
        missing = f"Error: there is no tool named {call.name}."
        result = toolbox.run(call) if call.name in offered else missing
        return {"role": "tool", "name": call.name, "content": result}

    listed = [{"type": "function", "function": call.to_json()} for call in calls]
    return ({"role": "assistant", "content": parsed.text, "tool_calls": listed}, *map(run, calls))
