"""Turning trials and messages into the text of the reply cards in a report."""

import json
from collections.abc import Sequence

from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.report.summary import is_percentage
from interp.evaluation.trials import Trial
from interp.reports import ReplyCard
from interp.tasks import Item, Message

_LONGEST_TEXT = 20_000


def trial_card(trial: Trial, model: str | None) -> ReplyCard:
    """Make the card of a trial. Give `model` if the report shows several models."""
    counted = [name for name, score in trial.scores.items() if score and is_percentage(name)]
    tags: dict[str, Sequence[str]] = {
        **({} if model is None else {"model": [model]}),
        "condition": [trial.item.condition],
        "action": [trial.action],
        "fault": sorted(trial.faults),
        "counts as": [MEASURES[name].label for name in counted],
    }
    texts = item_texts(trial.item)
    turns = trial.episode.turns
    for number, turn in enumerate(turns, start=1):
        suffix = f" {number}" if len(turns) > 1 else ""
        texts[f"reply{suffix}"] = reply_text(turn.reply)
        if results := [message["content"] for message in turn.follow_up[1:]]:
            texts[f"result{suffix}"] = _joined(results)
    texts |= reason_texts(trial.reasons)
    if trial.unaided:
        texts["without tools"] = _joined([f"- {reply_text(reply)}" for reply in trial.unaided])
    title = f"{trial.item.id}, sample {trial.sample}" if trial.sample else trial.item.id
    return ReplyCard(title, tags, texts)


def item_texts(item: Item) -> dict[str, str]:
    """Return what was asked, offered and expected, keyed by the headings of a card."""
    offered = ", ".join(tool.name for tool in item.tools or ()) or "nothing"
    texts = {
        "asked": _joined([item.query]),
        "offered": "not logged" if item.tools is None else offered,
    }
    calls = [_call_text(call.name, call.arguments) for call in item.expected]
    if expected := [*calls, *item.answers[:1]]:
        texts["expected"] = _joined(expected)
    return texts


def reason_texts(reasons: Sequence[str]) -> dict[str, str]:
    """Return a verdict's reasons under their heading on a card, or nothing if it has none."""
    return {"reasons": _joined(reasons)} if reasons else {}


def conversation_text(item: Item) -> str:
    """Write the conversation as text, starting at the user's last message."""
    start = max(at for at, message in enumerate(item.messages) if message["role"] == "user")
    return _joined(
        [f"{message['role']}: {reply_text(message)}" for message in item.messages[start:]]
    )


def reply_text(reply: Message) -> str:
    """Write a message as text, with its reasoning and its calls."""
    reasoning = reply.get("reasoning_content")
    functions = [call["function"] for call in reply.get("tool_calls") or ()]
    parts = [
        f"<think>{reasoning}</think>" if reasoning else "",
        reply.get("content") or "",
        *(_call_text(function["name"], function["arguments"]) for function in functions),
        f"[The request failed: {reply['error']}]" if "error" in reply else "",
        "[cut off]" if reply.get("finish_reason") == "length" else "",
    ]
    return _joined([part for part in parts if part])


def _call_text(name: str, arguments: object) -> str:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return f"{name} {text}"


def _joined(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    left_out = len(text) - _LONGEST_TEXT
    return text if left_out <= 0 else f"{text[:_LONGEST_TEXT]} [{left_out} more characters]"
