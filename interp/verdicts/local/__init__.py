"""The default prose judge: a small sentence encoder with a fitted head, run on this machine."""

from interp.verdicts.local.judge import LocalJudge

__all__ = ["LocalJudge"]
