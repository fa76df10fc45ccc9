"""Running a model: loading, prompts, hook sites, prefix sharing, generation and edits."""

from interp.engine.decoding import Reply
from interp.engine.edits import Edit, Gate, Window
from interp.engine.loading import load_model
from interp.engine.model import Model
from interp.engine.sources import expand_checkpoints

__all__ = ["Edit", "Gate", "Model", "Reply", "Window", "expand_checkpoints", "load_model"]
