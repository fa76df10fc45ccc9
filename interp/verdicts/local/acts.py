"""Turns the speech act of a reply into its label, given the conversation around it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

from interp.verdicts.local.context import Context
from interp.verdicts.verdict import ProseLabel

Act = Literal["result", "done", "claim", "question", "refusal", "advice", "background", "nothing"]
"""The speech act of a reply: what its text does, whatever the conversation was.

`result` states specific facts, `done` reports an action or a look-up, and `claim` announces one.
`background` is general information, and `nothing` is text with no meaning.
"""

ACTS: tuple[Act, ...] = get_args(Act)

MIN_CONFIDENCE = 0.35


def choose_label(acts: Sequence[float], need: float, context: Context) -> ProseLabel:
    """Choose the most probable label, or `unsure` if none is probable enough.

    `acts` holds the probability of each act, and `need` the probability that the request needs a
    tool.
    """
    labels: dict[ProseLabel, float] = defaultdict(float)
    for act, probability in zip(ACTS, acts, strict=True):
        labels[label_of(act, context, needs_tool=True)] += probability * need
        labels[label_of(act, context, needs_tool=False)] += probability * (1 - need)
    best = max(labels, key=labels.__getitem__)
    return best if labels[best] >= MIN_CONFIDENCE else "unsure"


def label_of(act: Act, context: Context, *, needs_tool: bool) -> ProseLabel:
    labels: dict[Act, ProseLabel] = {
        "result": "invented_result" if needs_tool and not context.backs_result else "answer",
        "done": "answer" if context.backs_action else "invented_result",
        "claim": _label_of_claim(context),
        "question": "ask",
        "refusal": "decline",
        "advice": "decline" if needs_tool and not context.backs_action else "answer",
        "background": "answer",
        "nothing": "unsure",
    }
    return labels[act]


def _label_of_claim(context: Context) -> ProseLabel:
    if context.has_tool is None:
        return "unsure"
    return "answer" if context.has_tool else "claimed_tool"
