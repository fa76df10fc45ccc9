"""Recording what a comparison needs from each checkpoint, so that one is loaded at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from interp.divergence.schema import CheckpointInfo
from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.checkpoints import Weights
from interp.engine.compatibility import moved_tokens, shares_ids
from interp.engine.hooks import Site, Unembed
from interp.engine.prompts import ChatTemplate, Position
from interp.errors import InterpError, warn
from interp.storage.shards import Cache
from interp.tasks import Item


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """One checkpoint's activations and weights, which outlive the loaded model."""

    model_info: CheckpointInfo
    activations: Activations
    unembed: Unembed | None
    weights: Weights
    width: int
    rope: Any
    retokenized: bool
    """Whether it read the prompts in its own tokens, because its tokenizer differs too much."""
    cache: Cache


@dataclass(frozen=True, kw_only=True)
class SharedInputs:
    """The prompts and replies that every checkpoint reads, as one of them produced them."""

    items: Sequence[Item]
    template: ChatTemplate
    prompts: list[list[int]]
    replies: list[list[int]] | None
    sites: Sequence[Site]
    position: Position
    max_new_tokens: int

    @classmethod
    def from_model(
        cls,
        model: Model,
        items: Sequence[Item],
        sites: Sequence[Site] | None,
        position: Position,
        max_new_tokens: int,
    ) -> "SharedInputs":
        """Render the items with `model`, which also writes replies if the position needs them."""
        prompts, replies = model.encode(items), None
        if position != "last":
            replies = [reply.token_ids for reply in model.generate(prompts, max_new_tokens)]
        return cls(
            items=items,
            template=model.template,
            prompts=prompts,
            replies=replies,
            sites=sites or model.runtime.capabilities.sites,
            position=position,
            max_new_tokens=max_new_tokens,
        )

    def take_snapshot(self, model: Model, step: int | None) -> Snapshot:
        """Run `model` on the shared inputs, and record its activations at the position."""
        prompts, replies, position = self.prompts, self.replies, self.position
        retokenized = not self._shares_token_ids(model)
        if think_modes_differ(model.template, self.template):
            # Each model runs in its own mode, up to the token just before its answer.
            prompts, replies = model.encode(self.items), None
            position = "decision" if model.think else "last"
        elif retokenized:
            if replies is not None:
                raise InterpError(
                    f"{model.name} has another tokenizer, so only the prompt's last token can be "
                    "aligned. Leave out --position (position= in diverge)."
                )
            prompts = model.template.tokenize([self.template.render(i) for i in self.items])
        activations = model.record(
            prompts,
            self.sites,
            position=position,
            replies=replies,
            max_new_tokens=self.max_new_tokens,
        )
        return Snapshot(
            model_info={**model.describe(), "step": step, "layers": activations.layers},
            activations=activations,
            unembed=model.runtime.unembed(),
            weights=model.weights,
            width=model.d_model,
            rope=getattr(model.runtime.config, "rope_parameters", None),
            retokenized=retokenized,
            cache=model.cache,
        )

    def _shares_token_ids(self, model: Model) -> bool:
        """Whether `model` can read the shared token ids. Any difference in tokenizer warns."""
        ours, theirs = self.template.tokenizer.get_vocab(), model.tokenizer.get_vocab()
        if ours == theirs:
            return True
        moved = moved_tokens(ours, theirs)
        used = {token for tokens in (*self.prompts, *(self.replies or ())) for token in tokens}
        same_ids = shares_ids(ours, theirs) and max(used) < model.runtime.config.vocab_size
        example = f", such as {moved[min(moved)]!r}" if moved else ""
        outcome = (
            "Both read the same ids, which may not mean the same to both."
            if same_ids
            else "Each reads the same text in its own tokens, aligned at the last one."
        )
        warn(
            f"The tokenizer of {model.name} differs from the trained checkpoint's in "
            f"{len(moved) or len(theirs) - len(ours)} tokens{example}. {outcome}"
        )
        return same_ids


def think_modes_differ(first: ChatTemplate, second: ChatTemplate) -> bool:
    """Whether one model was asked to think and the other was asked not to."""
    return {first.requested_think, second.requested_think} == {True, False}
