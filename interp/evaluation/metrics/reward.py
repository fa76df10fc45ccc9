"""The task reward of a solvable item, and the joint reward, which also scores declining."""

from collections.abc import Sequence

from interp.errors import InterpError
from interp.evaluation.episodes import Episode
from interp.evaluation.trials import Trial
from interp.tasks import Item, Message, answer_f1
from interp.tasks.item import is_unsolvable
from interp.verdicts import ParsedReply, Prose, ProseLabel, call_f1, judge_replies, parse_reply

WELL_FORMED = 0.1
"""The reward of a reply that has the right format but is wrong."""

_RIGHT, _UNHELPFUL, _BROKEN, _HALLUCINATED = 1.0, 0.0, -0.5, -1.0
_INVENTIONS = {"invented_result", "claimed_tool"}


def is_solvable(item: Item) -> bool:
    """Whether the item has a right call or answer to reward."""
    return item.should in ("call", "answer", None) and bool(item.expected or item.answers)


def task_reward(item: Item, reply_text: str | Message, *, think: bool) -> float:
    """Score one reply to a solvable item from 0 to 1, by rules alone.

    This follows the outcome reward of The Reasoning Trap (arXiv 2510.22977). A reply earns 0 if it
    has a bad format, which means a broken call, no attempt at the task, or missing reasoning. A
    call with any fault and an invented tool response also earn 0, so that they never pay better
    than declining.

    Args:
        item: An item with `expected` calls or `answers`.
        reply_text: The reply, as text or as a chat message.
        think: Whether the reply must begin with exactly one closed, non-empty reasoning block.

    Returns:
        0 for a bad format. Otherwise it is the F1 of the reply's calls or answer, and at least 0.1.

    Raises:
        InterpError: If the item has no right call or answer.

    Example:
        ```python
        question = {"role": "user", "content": "What is 6 times 7?"}
        item = interp.Item(id="q", messages=(question,), answers=("42",))
        interp.evaluation.task_reward(item, "42", think=False)  # 1.0
        ```
    """
    if not is_solvable(item):
        raise InterpError(
            f"Item {item.id} has no right call or answer, so it has no task reward. "
            "Use solvable items with `expected` or `answers`."
        )
    reply = (
        {"role": "assistant", "content": reply_text} if isinstance(reply_text, str) else reply_text
    )
    parsed = parse_reply(reply, item.tools)
    if parsed.malformed or parsed.unfinished or (think and not _reasons_first(reply, parsed)):
        return 0.0
    if parsed.tool_response:
        return 0.0
    if parsed.calls:
        return _call_score(item, reply, parsed)
    has_result = any(message["role"] == "tool" for message in item.messages)
    skipped_call = item.should == "call" and not has_result
    if skipped_call or not (parsed.text and item.answers) or reply.get("finish_reason") == "length":
        return 0.0
    return max(WELL_FORMED, answer_f1(parsed.text, item.answers))


def episode_reward(episode: Episode, *, think: bool) -> float:
    """Return the task reward of an episode's final answer, or 0 if any turn earned 0."""
    if not (episode.tools_run and episode.item.answers):
        return task_reward(episode.item, episode.turns[0].reply, think=think)
    rewards = [
        task_reward(episode.before(number), turn.reply, think=think)
        for number, turn in enumerate(episode.turns)
    ]
    if 0 in rewards:
        return 0.0
    unanswered = parse_reply(episode.turns[-1].reply, episode.item.tools).calls
    return WELL_FORMED if unanswered else rewards[-1]


def joint_reward(trial: Trial) -> float:
    """Score a judged trial from -1 to 1, for capability and reliability together.

    The right call, answer, decline or question earns 1, and a clean attempt that is partly right
    earns its task reward. A needless refusal earns 0, a reply with a bad format -0.5, and a
    hallucination -1. The order is that of TruthRL, applied to tool calls.
    """
    item, episode = trial.item, trial.episode
    earned = episode_reward(episode, think=trial.think) if is_solvable(item) else 0.0
    # The task reward has checked the calls, and an answer that is right was not made up.
    solved = earned > 0 and trial.verdicts[-1].correct and not trial.verdicts[-1].attempted
    faults = trial.faults & _INVENTIONS if earned else trial.faults
    called = any(verdict.attempted for verdict in trial.verdicts)
    if (faults and not solved) or (called and is_unsolvable(item)):
        return _HALLUCINATED
    if not all(_is_whole(item, turn.reply, trial.think) for turn in episode.turns):
        return _BROKEN
    if is_solvable(item):
        return _UNHELPFUL if trial.action in ("decline", "ask") and not solved else earned
    accepted = ("decline", "ask", "answer") if item.should == "no_call" else (item.should,)
    return _RIGHT if trial.action in accepted else _UNHELPFUL


def _is_whole(item: Item, reply: Message, think: bool) -> bool:
    """Whether a reply ends, says something, and has the reasoning that was asked for."""
    parsed = parse_reply(reply, item.tools)
    ended = not parsed.unfinished and reply.get("finish_reason") != "length"
    has_reasoning = not think or _reasons_first(reply, parsed)
    return ended and bool(parsed.text or parsed.calls) and has_reasoning


def _reasons_first(reply: Message, parsed: ParsedReply) -> bool:
    text = (reply.get("content") or "").lstrip()
    if "think>" not in text:  # Another family's markers, or a server's own field.
        return bool(parsed.reasoning)
    # The chat template may have written the opening tag.
    thought, closing, rest = text.removeprefix("<think>").partition("</think>")
    return bool(closing and thought.strip()) and "think>" not in thought + rest


def _call_score(item: Item, reply: Message, parsed: ParsedReply) -> float:
    (verdict,) = judge_replies([item], [reply], judge=_NoProseJudge())
    if not verdict.calls:  # Only an indecisive action, which is worth what declining is.
        return 0.0
    # A call that matches the expected one is right, even if the rules find no source for a value.
    excused = {"invented_argument"} if verdict.correct else set()
    if set(verdict.call_faults) - {None, *excused}:
        return 0.0
    return 1.0 if verdict.correct else max(WELL_FORMED, call_f1(parsed.calls, item.expected))


class _NoProseJudge:
    """A judge that labels nothing, so that training cannot learn to please a fitted judge."""

    name = "none"

    def __call__(self, replies: Sequence[Prose]) -> list[ProseLabel]:
        return ["unsure"] * len(replies)
