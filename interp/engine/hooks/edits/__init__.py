"""Edits to a model's activations, and the code that applies them at the right tokens."""

from interp.engine.hooks.edits.checks import checked_edits
from interp.engine.hooks.edits.editor import Editor
from interp.engine.hooks.edits.kinds import (
    Ablation,
    AnyEdit,
    Edit,
    Edits,
    Hook,
    HookFunction,
    has_function,
)
from interp.engine.hooks.edits.low_rank import LowRank
from interp.engine.hooks.edits.marks import Marks, find_marks, tagged, untagged
from interp.engine.hooks.edits.triggers import Gate, Window

__all__ = [
    "Ablation",
    "AnyEdit",
    "Edit",
    "Editor",
    "Edits",
    "Gate",
    "Hook",
    "HookFunction",
    "LowRank",
    "Marks",
    "Window",
    "checked_edits",
    "find_marks",
    "has_function",
    "tagged",
    "untagged",
]
