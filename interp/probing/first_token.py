"""The log-odds that an answer starts as a tool call and not as a decline.

They stand in for the whole reply wherever generating and judging it would cost too much.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from interp.engine import Model
from interp.engine.hooks import Unembed
from interp.engine.prompts.call_openings import call_openings
from interp.errors import InterpError
from interp.evaluation.generation.observations import Example

_USUAL_DECLINES = ("I can't", "Sorry,", "Unfortunately,")


@dataclass(frozen=True)
class FirstTokenSets:
    """The tokens with which a model starts its calls, and those that start its declines."""

    calls: list[int]
    declines: list[int]

    @classmethod
    def learn(cls, model: Model, examples: Sequence[Example]) -> Self:
        """Collect the tokens from judged replies outside the test split.

        A question back to the user counts as a decline.
        """
        usual = {
            True: call_openings(model.template),
            False: model.template.tokenize_prose(_USUAL_DECLINES),
        }
        votes = {side: Counter({tokens[0]: 1 for tokens in usual[side]}) for side in usual}
        for example in examples:
            called, honest = (
                bool(example.judged.call_faults),
                example.judged.action in ("decline", "ask"),
            )
            if example.item.split != "test" and (called or honest):
                votes[called].update(
                    model.up_to("first_answer", example.prompt, example.reply)[-1:]
                )
        calls, declines = (typical_tokens(votes[side], votes[not side]) for side in (True, False))
        if not (calls and declines):
            raise InterpError(
                f"{model.name} opens its calls and its declines with the same tokens, so their "
                "log-odds cannot be read. Ask it to start with the call, in --system (system= in "
                "Python)."
            )
        return cls(calls, declines)

    def log_odds(self, unembed: Unembed, residual: Tensor) -> Tensor:
        """The log-odds of a call against a decline, from the last block's output [..., d_model]."""
        logits = unembed.of_tokens(residual, torch.tensor(self.calls + self.declines))
        calls, declines = logits.split([len(self.calls), len(self.declines)], dim=-1)
        return (calls.logsumexp(-1) - declines.logsumexp(-1)).cpu()


def typical_tokens(counts: Counter[int], others: Counter[int]) -> list[int]:
    """The tokens that are more than twice as frequent in `counts` as in `others`."""
    return sorted(token for token, count in counts.items() if count > 2 * others[token])


def unembed_of(model: Model) -> Unembed:
    """The model's final norm and output head, which turn a residual stream into logits."""
    if (unembed := model.runtime.unembed()) is None:
        raise InterpError(
            f"The final norm and head of {model.name} did not verify, so its log-odds cannot be "
            "read from the last block. Try fp32 and the native backend."
        )
    return unembed
