"""The control for RL itself: a reward that has nothing to do with the reply."""

import random

from interp import Item


def at_random(item: Item, text: str) -> float:
    """Training seeds the generator at every step, so a resumed run draws the same rewards."""
    return float(random.random() < 0.5)
