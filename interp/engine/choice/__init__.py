"""Finding the choice point: the token at which a model's reasoning settles whether to call."""

from interp.engine.choice.cues import count_held_out, learn_cues
from interp.engine.choice.forks import Fork
from interp.engine.choice.locate import Located, SearchLimits, locate_choices
from interp.engine.choice.position import choice_spans, read_at_choice
from interp.engine.choice.reader import CutReader, Reasoning

__all__ = [
    "CutReader",
    "Fork",
    "Located",
    "Reasoning",
    "SearchLimits",
    "choice_spans",
    "count_held_out",
    "learn_cues",
    "locate_choices",
    "read_at_choice",
]
