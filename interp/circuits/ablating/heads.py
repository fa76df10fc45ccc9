"""The heads to ablate, and the random sets that they are compared with."""

from collections import Counter
from numbers import Integral
from typing import Any

import numpy as np

from interp.engine import Model
from interp.engine.gradients import component_counts
from interp.errors import InterpError

Head = tuple[int, int]
"""A layer, and the number of a head in it."""


def checked_heads(model: Model, heads: Any) -> list[Head]:
    """The given heads without repeats, after checking that the model has them and enough others."""
    known, example = _all_heads(model), "as in heads=[(12, 3), (14, 0)]"
    given = list(heads) if hasattr(heads, "__iter__") else [heads]
    if not given:
        raise InterpError(f"Give at least one head, {example}.")
    for head in given:
        is_pair = isinstance(head, tuple | list | np.ndarray) and len(head) == 2
        if not (is_pair and all(isinstance(number, Integral) for number in head)):
            raise InterpError(f"{head!r} is not a head. Give its layer and number, {example}.")
        if tuple(head) not in known:
            raise InterpError(
                f"{model.name} has no head {head[0]}.{head[1]}. It has {model.n_layers} layers, "
                f"and those with attention have {model.n_heads} heads. Count both from 0."
            )
    chosen = list(dict.fromkeys((int(layer), int(number)) for layer, number in given))
    if 2 * len(chosen) > len(known):
        raise InterpError(
            f"{model.name} has {len(known)} heads, which leaves too few to compare {len(chosen)} "
            f"with. Give at most {len(known) // 2}."
        )
    return chosen


def draw_random_sets(model: Model, chosen: list[Head], count: int, seed: int) -> list[list[Head]]:
    """Sets of as many other heads, from the same layers as far as those have enough.

    A head's effect depends much on its depth, so heads from anywhere would be an easier control.
    """
    random = np.random.default_rng(seed)
    others = [head for head in _all_heads(model) if head not in chosen]
    sets = []
    for _ in range(count):
        wanted = Counter(layer for layer, _ in chosen)
        matched, spare = list[Head](), list[Head]()
        for layer, number in (others[index] for index in random.permutation(len(others))):
            wanted[layer] -= 1
            (matched if wanted[layer] >= 0 else spare).append((layer, number))
        sets.append(sorted((matched + spare)[: len(chosen)]))
    return sets


def _all_heads(model: Model) -> list[Head]:
    counts = component_counts(model).items()
    return [(layer, at) for (kind, layer), count in counts if kind == "head" for at in range(count)]
