"""The positions at which a probe can read: a named token, an index or a span of the prompt."""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import TypeAlias

from interp.engine.prompts import Position
from interp.errors import InterpError

ProbePosition: TypeAlias = Position | int | str

DEFAULT_POSITIONS: tuple[Position, ...] = ("last", "reasoning_end", "first_answer")
IN_REPLY = ("choice", "reasoning_end", "decision", "first_answer", "reply_mean")
"""The positions that need a reply, in the order in which the model reaches them."""

_SPAN = re.compile(r"system|query|tools|.+\.(name|description|parameters)")


def checked_positions(given: Iterable[ProbePosition] | ProbePosition) -> list[ProbePosition]:
    """Return the positions without repeats, with "last" first and those in the reply at the end."""
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    positions = list(dict.fromkeys(map(_checked, listed)))
    in_prompt = [position for position in positions if position not in IN_REPLY]
    in_prompt.sort(key=lambda position: position != "last")
    return [*in_prompt, *(position for position in IN_REPLY if position in positions)]


def _checked(position: object) -> ProbePosition:
    if isinstance(position, Integral) and not isinstance(position, bool):
        return int(position)
    if isinstance(position, str):
        if re.fullmatch(r"-?[0-9]+", position):
            return int(position)
        if position in ("last", *IN_REPLY) or _SPAN.fullmatch(position):
            return position
    raise InterpError(
        f"There is no position {position!r}. Use last, {', '.join(IN_REPLY)}, an index such as -2, "
        "or a span: system, query, tools, tool.name, tool.description or tool.parameters."
    )
