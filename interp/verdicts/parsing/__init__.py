"""Splits a reply into reasoning, text and calls, whichever family of model wrote it.

A new call format needs a pattern in `markers` and a function that reads it, registered in `reply`.
"""

from interp.verdicts.parsing.reply import ParsedReply, parse_reply
from interp.verdicts.parsing.span import Attempt, BrokenCall

__all__ = ["Attempt", "BrokenCall", "ParsedReply", "parse_reply"]
