"""`PromptSet`: prompts as token ids that end at the token which an analysis reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

from interp.circuits.schema import PromptsInfo
from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.hooks.architecture import CaptureSite
from interp.engine.hooks.edits import AnyEdit, Edits, checked_edits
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
    encoded: list[list[int]]
    """Their token ids."""
    tokens: list[list[int]]
    """The same ids, followed for the position "decision" by the model's reasoning."""
    position: ReadAt
    edits: Sequence[AnyEdit] = ()
    """The edits under which the reasoning was written, and which `record` applies."""
    max_new_tokens: int = REASONING_TOKENS

    @classmethod
    def of(
        cls,
        model: Model,
        prompts: Any,
        position: ReadAt | None = None,
        *,
        is_call: bool = True,
        max_new_tokens: int = REASONING_TOKENS,
        edit: Edits = None,
    ) -> Self:
        """Encode the prompts, and generate any reasoning that comes before the position.

        With no position, a model that thinks is read at its decision token if the target is a
        call (`is_call`) and the prompts are conversations. Otherwise it is read at the last token.
        """
        given = listed(prompts)
        tokens = encoded = model.encode(given)
        if position is None:
            thinks = is_call and model.think and all(isinstance(p, Item) for p in given)
            position = "decision" if thinks else "last"
        check_choices("position", [position], ("last", "decision"))
        edits = checked_edits(edit, model.n_layers, model.d_model, model.runtime.hooked_blocks)
        if position == "decision" and model.think:
            tokens = _with_reasoning(model, given, encoded, max_new_tokens, edits)
        return cls(given, encoded, tokens, position, edits, max_new_tokens)

    def record(
        self, model: Model, site: CaptureSite, layers: Sequence[int] | None = None
    ) -> Activations:
        """Record a site at the last of each prompt's `tokens`, under the edits.

        The reasoning is passed as a reply, so that an edit's position refers to the prompt alone.
        """
        record = partial(model.record, sites=[site], layers=layers, edit=self.edits)
        pairs = list(zip(self.tokens, map(len, self.encoded), strict=True))
        reasoning = [tokens[length:] for tokens, length in pairs]
        if not any(reasoning):
            return record(self.given)
        if not (window := next((edit.window for edit in self.edits if edit.window), None)):
            return record(self.given, replies=reasoning, position=-1)
        # A window takes no given reply. If it opens at the last token, one pass still serves.
        opens_last = all(window.decision(tokens, n) == len(tokens) - 1 for tokens, n in pairs)
        if opens_last and all(edit.position is None for edit in self.edits):
            return record(self.tokens)
        activations = record(self.given, position="decision", max_new_tokens=self.max_new_tokens)
        if not all(activations.lengths()):
            raise InterpError(
                f"Some replies reach no answer within {self.max_new_tokens} tokens, and these "
                "edits cannot be applied to reasoning that is cut short. Weaken the edits, leave "
                'those prompts out, or pass position="last".'
            )
        return activations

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


def _with_reasoning(
    model: Model, given: list[Any], prompts: list[list[int]], limit: int, edit: Edits
) -> list[list[int]]:
    """Extend each prompt with the model's greedy reasoning, up to its decision token."""
    replies = model.generate(given, limit, edit=edit)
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
