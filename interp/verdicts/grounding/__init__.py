"""Checks whether a call's arguments are grounded, that is, have a basis in the conversation.

A value that the rules are unsure about counts as grounded.
"""

from interp.verdicts.grounding.arguments import has_invented_argument

__all__ = ["has_invented_argument"]
