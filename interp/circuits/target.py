"""`Target`, the number at a model's output that an analysis explains."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from interp.circuits.schema import TargetInfo
from interp.engine import Model
from interp.engine.hooks import Unembed
from interp.errors import InterpError
from interp.probing.first_token import FirstTokenSets, unembed_of

Token = int | str
"""A token's id, or its text."""

CALL = "the log-odds of a call against a decline"


@dataclass(frozen=True, eq=False)
class Target:
    """A token's logit, the difference of two logits, or the log-odds of a call against a decline.

    All three are the log-sum-exp of the logits of `tokens`, less that of `against`.
    """

    name: str
    """A phrase for findings and figures, such as "the logit of ' Paris'"."""
    tokens: list[int]
    against: list[int]
    unembed: Unembed

    @classmethod
    def of(cls, model: Model, token: Token | None = None, against: Token | None = None) -> Self:
        """The target that an analysis's `token=` and `against=` name."""
        unembed = unembed_of(model)
        if token is not None or against is not None:
            return cls.of_tokens(model, unembed, token, against)
        first_tokens = FirstTokenSets.learn(model, [])
        return cls(CALL, first_tokens.calls, first_tokens.declines, unembed)

    @classmethod
    def of_tokens(
        cls, model: Model, unembed: Unembed, token: Token | None, against: Token | None
    ) -> Self:
        """The logit of `token`, less that of any `against`."""
        if token is None:
            raise InterpError("against= is compared with a token. Give token= too.")
        tokens = [_token_id(model, token, "token")]
        others = [] if against is None else [_token_id(model, against, "against")]
        if tokens == others:
            raise InterpError("token= and against= are the same token. Give two different ones.")
        texts = (f"the logit of {model.template.text_of([index])!r}" for index in tokens + others)
        return cls(" minus ".join(texts), tokens, others, unembed)

    def __call__(self, residual: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch"]:
        """The target's value, from the last block's output. It passes gradients."""
        return self.from_logits(self.logits(residual)).cpu()

    @property
    def is_call(self) -> bool:
        return self.name == CALL

    @property
    def ids(self) -> Tensor:
        """The tokens whose logits the target depends on."""
        return torch.tensor(self.tokens + self.against)

    def logits(self, residual: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch token"]:
        """The logits of `ids`."""
        return self.unembed.of_tokens(residual, self.ids)

    def from_logits(self, logits: Float[Tensor, "*batch token"]) -> Float[Tensor, "*batch"]:
        """The target's value, from the logits of `ids`."""
        raised, lowered = logits.split([len(self.tokens), len(self.against)], dim=-1)
        return raised.logsumexp(-1) - (lowered.logsumexp(-1) if self.against else 0)

    def describe(self) -> TargetInfo:
        return {"name": self.name, "tokens": self.tokens, "against": self.against}


def _token_id(model: Model, token: Token, argument: str) -> int:
    vocabulary = model.runtime.config.vocab_size
    if isinstance(token, str):
        (ids,) = model.template.tokenize([token])
        if len(ids) != 1:
            pieces = [model.template.text_of([index]) for index in ids]
            raise InterpError(
                f"{argument}={token!r} is {len(ids)} tokens for {model.name}: {pieces}. "
                "Give the text or the id of one token."
            )
        return ids[0]
    index = token.item() if isinstance(token, Tensor) and token.numel() == 1 else token
    if isinstance(index, bool) or not isinstance(index, Integral) or not 0 <= index < vocabulary:
        raise InterpError(
            f"{argument}={token!r} is not a token of {model.name}. Give the text of one token, or "
            f"an id from 0 to {vocabulary - 1}."
        )
    return int(index)
