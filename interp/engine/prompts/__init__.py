"""Turning a conversation into tokens, and finding positions among them."""

from interp.engine.prompts.chat_template import (
    THINK_CLOSE,
    THINK_OPEN,
    ChatTemplate,
    opens_reasoning,
)
from interp.engine.prompts.positions import POSITIONS, Position

__all__ = ["POSITIONS", "THINK_CLOSE", "THINK_OPEN", "ChatTemplate", "Position", "opens_reasoning"]
