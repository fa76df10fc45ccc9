"""Turning a conversation into tokens, and finding positions among them."""

from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.prompts.positions import POSITIONS, Position
from interp.engine.prompts.reasoning import (
    HARMONY,
    THINK_CLOSE,
    THINK_OPEN,
    opens_reasoning,
    reply_opening,
)

__all__ = [
    "HARMONY",
    "POSITIONS",
    "THINK_CLOSE",
    "THINK_OPEN",
    "ChatTemplate",
    "Position",
    "opens_reasoning",
    "reply_opening",
]
