"""Finding the tokens that a named position, such as "last" or "decision", refers to."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, get_args

Position = Literal[
    "last", "choice", "reasoning_end", "decision", "first_answer", "reply_mean", "all"
]
POSITIONS: tuple[Position, ...] = tuple(name for name in get_args(Position) if name != "choice")
"""The positions that the text alone gives. Finding "choice" takes the model (`engine.choice`)."""
PROMPT_POSITIONS = ("last", "all")
"""The positions that can be read without a reply."""

_OPENING = re.compile(
    r"\s*(<think>|\[THINK\]|<\|channel\|>analysis|analysis<\|message\|>|<\|channel>thought)"
)
_WHOLE_OPENING = re.compile(_OPENING.pattern + r"(<\|message\|>)?\s*")
# A Harmony answer begins with the name of its channel, which tells a call from prose. The last two
# patterns are for such an answer without reasoning, whose channel the prompt may have opened.
_CLOSING = re.compile(
    r"</think>|\[/THINK\]|<channel\|>"
    r"|<\|end\|><\|start\|>assistant(<\|channel\|>)?"
    r"|\A<\|channel\|>(?=final|comment)|\A(?=(final|commentary)(<\|message\|>| to=))"
)


def reasoning_start(pieces: Sequence[str]) -> int:
    """The number of a reply's tokens that open its reasoning. It is 0 if the prompt opened it."""
    opening = _WHOLE_OPENING.match("".join(pieces))
    return bisect_right(list(accumulate(map(len, pieces))), opening.end()) if opening else 0


def find_span(position: Position, prompt_length: int, pieces: Sequence[str], opened: bool) -> range:
    """The indices of a position within the prompt followed by its reply.

    The range is empty if the reply has no such position. `pieces` is the text of each token of the
    reply, and `opened` says that the prompt ends with an opening think tag. For a reply without
    reasoning, "reasoning_end" is the last token of the prompt.
    """
    if position == "last":
        return range(prompt_length - 1, prompt_length)
    if position in ("all", "reply_mean"):
        return range(0 if position == "all" else prompt_length, prompt_length + len(pieces))
    text, stops = "".join(pieces), list(accumulate(map(len, pieces)))
    closing = _CLOSING.search(text)
    if closing is None and (opened or _OPENING.match(text)):
        return range(0)
    tag_start, tag_end = closing.span() if closing else (0, 0)
    if position == "reasoning_end":
        index = bisect_right(stops, tag_start) - 1 if closing else -1
    elif answer := text[tag_end:].lstrip():
        index = bisect_right(stops, len(text) - len(answer)) - (position == "decision")
    else:
        return range(0)
    return range(prompt_length + index, prompt_length + index + 1)
