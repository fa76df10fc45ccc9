"""`PromptTargets`: a target for each prompt, and random tokens to compare them with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from interp.circuits.prompts import PromptSet, ReadAt, listed
from interp.circuits.schema import TargetInfo
from interp.circuits.target import Target, Token
from interp.engine import Model
from interp.engine.hooks import Edits, Unembed
from interp.errors import InterpError
from interp.probing.first_token import unembed_of

TokenChoice = Token | Sequence[Token] | None
"""One token for all the prompts, or one for each."""

RANDOM_DRAWS = 20


@dataclass(frozen=True, eq=False)
class PromptTargets:
    """The target of each prompt, and the control that stands in for all of them.

    The control has the form of the targets: a random token's logit, or the difference of two.
    """

    name: str
    each: list[Target]
    seed: int
    random_ids: Tensor
    """One token for each random draw, followed by a second for each if targets are differences."""

    @classmethod
    def of(cls, model: Model, each: list[Target], seed: int, name: str | None = None) -> Self:
        """Draw the control for these targets. `name` is for targets that differ between prompts."""
        if seed < 0:
            raise InterpError(f"seed is {seed}. Choose 0 or more.")
        used = [index for target in each for index in target.tokens + target.against]
        # Rows past the tokenizer's end are padding, and were never trained.
        known = np.arange(min(len(model.tokenizer), len(each[0].unembed.weight)))
        count = RANDOM_DRAWS * (2 if each[0].against else 1)
        pool = others if len(others := np.setdiff1d(known, used)) >= count else known
        drawn = np.random.default_rng(seed).choice(pool, count, replace=len(pool) < count)
        is_shared = len({target.name for target in each}) == 1
        name = each[0].name if is_shared or not name else name
        return cls(name, each, seed, torch.from_numpy(drawn))

    @property
    def unembed(self) -> Unembed:
        return self.each[0].unembed

    def random_values(self, logits: Float[Tensor, "*batch token"]) -> Float[Tensor, "*batch draw"]:
        """The value of each random draw, from the logits of `random_ids`."""
        first, *second = logits.split(RANDOM_DRAWS, dim=-1)
        return first - second[0] if second else first

    def describe(self) -> TargetInfo:
        tokens = dict.fromkeys(index for target in self.each for index in target.tokens)
        against = dict.fromkeys(index for target in self.each for index in target.against)
        return {"name": self.name, "tokens": list(tokens), "against": list(against)}


def prompts_and_targets(
    model: Model,
    prompts: Any,
    token: TokenChoice,
    against: TokenChoice,
    position: ReadAt | None,
    seed: int,
    edit: Edits = None,
) -> tuple[PromptSet, PromptTargets]:
    """Interpret the arguments that the lens and direct attribution share."""
    given = listed(prompts)
    has_default = token is None and against is None
    if has_default and not all(isinstance(prompt, str) for prompt in given):
        targets = PromptTargets.of(model, [Target.of(model)] * len(given), seed)
        return PromptSet.of(model, given, position, edit=edit), targets
    prompt_set = PromptSet.of(model, given, position, is_call=False, edit=edit)
    unembed = unembed_of(model)
    if has_default:
        final = model.record(prompt_set.tokens).layer("resid_post", -1)
        token = [index for rows in final.split(256) for index in unembed(rows).argmax(-1).tolist()]
    count = len(given)
    pairs = zip(_each(token, count, "token"), _each(against, count, "against"), strict=True)
    each = [Target.of_tokens(model, unembed, *pair) for pair in pairs]
    name = f"the logit of each prompt's {'likeliest next' if has_default else 'own'} token"
    name = name if against is None else "the difference of each prompt's two logits"
    return prompt_set, PromptTargets.of(model, each, seed, name)


def _each(choice: Any, count: int, argument: str) -> list[Any]:
    choice = choice.tolist() if isinstance(choice, np.ndarray | Tensor) else choice
    if not isinstance(choice, list | tuple):
        return [choice] * count
    if len(choice) != count or None in choice:
        raise InterpError(
            f"{argument}= does not list one token for each of the {count} prompts. Give one token "
            "for all of them, or one for each."
        )
    return list(choice)
