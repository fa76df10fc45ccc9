"""Guessing the next tokens of greedy replies from the text before them (prompt look-up).

A tool call copies names and values from its prompt. When a reply's last few tokens have occurred
before, what followed them then is a good guess. One forward pass checks a whole guess, and only the
tokens that the model would have chosen anyway are kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul

import torch

from interp.engine.types import Tokens

LONGEST_DRAFT = 8
_MATCH_LENGTHS = (16, 8, 4, 3, 2, 1)
_DOUBT = 1.5
"""After `n` matching tokens, the next one is taken to match with probability n / (n + this)."""
_STEP_ON_A_CPU = 32
"""What reading all the weights for one step costs, counted in tokens."""
_FREE_ON_A_GPU = 256
"""About how many tokens a GPU computes in the time that it takes to read the weights."""


@dataclass(frozen=True)
class Draft:
    """A guess at a reply's next tokens, after `matched` tokens that have occurred before."""

    tokens: Sequence[int] = ()
    matched: int = 0

    def chances(self) -> list[float]:
        """For each token, the estimated probability that it and those before it are right."""
        lengths = range(self.matched, self.matched + len(self.tokens))
        return list(accumulate((n / (n + _DOUBT) for n in lengths), mul))


def look_up(history: Tokens, most: int) -> Draft:
    """Guess up to `most` tokens, from the latest earlier occurrence of the history's ending."""
    # As a string, the tokens can be searched at the speed of C.
    text = "".join(map(chr, history))
    for length in _MATCH_LENGTHS:
        if (start := text.rfind(text[-length:], 0, -1)) >= 0:
            # Text that has begun to repeat itself tends to go on doing so.
            following = list(history[start + length :][:LONGEST_DRAFT]) * LONGEST_DRAFT
            return Draft(following[: min(most, LONGEST_DRAFT)], length)
    return Draft()


def worth_checking(drafts: Sequence[Draft], device: torch.device) -> list[Sequence[int]]:
    """Cut a batch's drafts to the length that should save the most time.

    Every row is padded to the longest draft, and a batch takes as many steps as its slowest row.
    So on a CPU, where each token has a cost, only a small batch gains.
    """
    rows, chances = len(drafts), [draft.chances() for draft in drafts]

    def tokens_saved(length: int) -> float:
        right = [sum(row[:length]) for row in chances]
        return _STEP_ON_A_CPU * min(right) + sum(right) - rows * length

    if device.type == "cpu":
        length = max(range(LONGEST_DRAFT + 1), key=tokens_saved)
    else:
        length = max(_FREE_ON_A_GPU // rows - 1, 0)
    return [draft.tokens[:length] for draft in drafts]
