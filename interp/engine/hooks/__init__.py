"""Finding a network's hook sites, and reading and editing the activations there."""

from interp.engine.hooks.architecture import MLP_IN, Site, Unembed, find_blocks
from interp.engine.hooks.backends import CACHE, NativeBackend, on_output
from interp.engine.hooks.edits import (
    Editor,
    Edits,
    Gate,
    HookFunction,
    LowRank,
    Window,
    checked_edits,
)
from interp.engine.hooks.gated_mlp import GatedMlp
from interp.engine.hooks.tokenwise import TokenwiseHook

__all__ = [
    "CACHE",
    "MLP_IN",
    "Editor",
    "Edits",
    "Gate",
    "GatedMlp",
    "HookFunction",
    "LowRank",
    "NativeBackend",
    "Site",
    "TokenwiseHook",
    "Unembed",
    "Window",
    "checked_edits",
    "find_blocks",
    "on_output",
]
