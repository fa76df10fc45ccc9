"""`PromptSet`: prompts as token ids that end at the token which an analysis reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from interp.circuits.schema import PromptsInfo
from interp.engine import Model
from interp.engine.prompts.inputs import read_prompts
from interp.errors import InterpError, check_choices, warn
from interp.storage import fingerprint
from interp.tasks import Item

ReadAt = Literal["last", "decision"]

REASONING_TOKENS = 1024
"""The most tokens that a model may think for before its decision is read."""


@dataclass(frozen=True)
class PromptSet:
    """Prompts of any kind that `Model.encode` takes, with what is known about each."""

    given: list[Any]
    """The prompts as items, texts or token ids."""
    tokens: list[list[int]]
    """Their token ids. For the position "decision", these include the model's reasoning."""
    position: ReadAt

    @classmethod
    def of(
        cls,
        model: Model,
        prompts: Any,
        position: ReadAt | None = None,
        *,
        is_call: bool = True,
        max_new_tokens: int = REASONING_TOKENS,
    ) -> Self:
        """Encode the prompts, and generate any reasoning that comes before the position.

        With no position, a model that thinks is read at its decision token if the target is a
        call (`is_call`) and the prompts are conversations. Otherwise it is read at the last token.
        """
        given = listed(prompts)
        tokens = model.encode(given)
        if position is None:
            thinks = is_call and model.think and all(isinstance(p, Item) for p in given)
            position = "decision" if thinks else "last"
        check_choices("position", [position], ("last", "decision"))
        if position == "decision" and model.think:
            tokens = _with_reasoning(model, tokens, max_new_tokens)
        return cls(given, tokens, position)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def items(self) -> list[Item | None]:
        """Each prompt as an item, or None where it is text or token ids."""
        return [prompt if isinstance(prompt, Item) else None for prompt in self.given]

    @property
    def groups(self) -> list[str]:
        """The group of each prompt. One that is not an item shares a group only with its copies."""
        pairs = zip(self.items, self.tokens, strict=True)
        return [item.group if item else fingerprint(tokens) for item, tokens in pairs]

    @property
    def conditions(self) -> list[str]:
        return [item.condition if item else "unlabelled" for item in self.items]

    def describe(self) -> PromptsInfo:
        return {
            "count": len(self),
            "groups": len(set(self.groups)),
            "position": self.position,
            "fingerprint": fingerprint(self.tokens)[:16],
        }


def listed(prompts: Any) -> list[Item | str | list[int]]:
    """The prompts as a list. A text, an item or a record that stands alone is one prompt."""
    given = read_prompts([prompts] if isinstance(prompts, str | Item | Mapping) else prompts)
    if not given:
        raise InterpError("Give at least one prompt.")
    return given


def _with_reasoning(model: Model, prompts: list[list[int]], limit: int) -> list[list[int]]:
    """Extend each prompt with the model's greedy reasoning, up to its decision token."""
    replies = model.generate(prompts, limit)
    (closing,) = model.template.tokenize([model.template.tags.closing])
    extended, unfinished = [], 0
    for prompt, reply in zip(prompts, replies, strict=True):
        tokens = model.up_to("decision", prompt, reply.token_ids)
        unfinished += not tokens
        extended.append(tokens or [*prompt, *reply.token_ids, *closing])
    if unfinished:
        warn(
            f"{unfinished} of {len(prompts)} replies reached no answer within {limit} tokens, so "
            "their reasoning was cut short there before the decision token was read."
        )
    return extended
