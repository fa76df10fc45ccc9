"""How two checkpoints differ, layer by layer, on tool prompts and on ordinary ones."""

from interp.divergence.api import diverge
from interp.divergence.result import Divergence
from interp.divergence.similarity import cka

__all__ = ["Divergence", "cka", "diverge"]
