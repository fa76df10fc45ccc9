"""Cues: the tokens that come just before a model's choice, by which an edit can anticipate it.

A choice point is found after the reply is written, but an edit must act while it is being written.
"""

from collections.abc import Sequence

from interp.engine.choice.locate import Located
from interp.engine.hooks import Window

Cues = tuple[tuple[int, ...], ...]

_LONGEST = 3
_FOLDS = 5


def learn_cues(choices: Sequence[Located]) -> tuple[Cues, list[bool]]:
    """Find endings for a `Window` that opens at these choice points.

    It also says, for each reply, whether the window opens there. Cues are added one at a time, and
    each must gain two replies, since a cue that fits only one is likely to be its wording.
    """
    inside = [choice for choice in choices if choice.basis != "prompt"]
    candidates = {
        tuple(choice.reasoning.until(choice.cut)[-length:])
        for choice in inside
        for length in range(1, _LONGEST + 1)
    }
    opens = {cue: [_opening(cue, choice) for choice in choices] for cue in candidates}

    def hits(cues: Cues) -> list[bool]:
        return [
            choice.basis != "prompt"
            and min((opens[cue][row] for cue in cues), default=None) == choice.index
            for row, choice in enumerate(choices)
        ]

    cues: Cues = ()
    while ranked := sorted(candidates - set(cues), key=lambda cue: (len(cue), cue)):
        best = max(((*cues, cue) for cue in ranked), key=lambda more: sum(hits(more)))
        if sum(hits(best)) - sum(hits(cues)) < min(2, len(inside)):
            break
        cues = best
    return cues, hits(cues)


def count_held_out(choices: Sequence[Located], groups: Sequence[str]) -> int:
    """Count the replies in which cues that were learnt on other groups open at the choice point."""
    fold_of = {group: number % _FOLDS for number, group in enumerate(dict.fromkeys(groups))}
    folds, count = [fold_of[group] for group in groups], 0
    for held in set(folds):
        cues, _ = learn_cues([c for c, fold in zip(choices, folds, strict=True) if fold != held])
        count += sum(
            min((_opening(cue, choice) for cue in cues), default=None) == choice.index
            for choice, fold in zip(choices, folds, strict=True)
            if fold == held and choice.basis != "prompt"
        )
    return count


def _opening(cue: tuple[int, ...], choice: Located) -> int:
    """The index at which this cue opens a window, or one past the choice if it does not by then."""
    tokens = choice.reasoning.until(choice.cut)
    index = Window(endings=(cue,)).decision(tokens, len(choice.reasoning.prompt))
    return len(tokens) if index is None else index
