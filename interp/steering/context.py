"""The model, its unsteered replies, and its activations at each decision."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.hooks import Edits, Window
from interp.engine.prompts import Position
from interp.errors import InterpError
from interp.evaluation.config import EvalConfig
from interp.evaluation.generation.models import as_message
from interp.evaluation.generation.observations import Example, Observations
from interp.evaluation.metrics.measures import judged
from interp.evaluation.trials import Trial
from interp.probing.cross_validation import Folds
from interp.tasks import Item, Message, Split, load_items
from interp.tasks.splits import stable_hash
from interp.verdicts import ProseJudge

_ORDINARY_PROMPTS: dict[Split, int] = {"train": 10, "validation": 6}


def ordinary_items() -> list[Item]:
    """Prompts with no tool that should simply be answered, so that gates learn to pass them."""
    return [
        item
        for name in ("chat", "arithmetic")
        for split, count in _ORDINARY_PROMPTS.items()
        for item in load_items(name, split=split, tools=count)
    ]


@dataclass
class SteeringContext:
    model: Model
    settings: EvalConfig
    judge: ProseJudge
    examples: Sequence[Example]
    prefixes: Sequence[list[int]]
    """Each example's tokens as far as its decision. Empty if the reasoning never closes."""
    window: Window
    activations: Activations
    """Of the examples that reach a decision, in order."""

    @classmethod
    def observe(
        cls,
        model: Model,
        items: Sequence[Item],
        settings: EvalConfig,
        judge: ProseJudge,
        *,
        record: bool = True,
        window: Window | None = None,
    ) -> Self:
        """Without `record` it holds replies alone: no activations, and no keys and values.

        By default the `window` is learnt from how the reasoning closes outside the test split.
        """
        position: Position = "decision" if model.think else "last"
        shown = list(map(settings.apply, items))
        prompts = model.encode(shown)
        model = _keeping(model, items, prompts) if record else model
        observed = Observations.of_replies(
            model, shown, prompts, settings, judge, ["resid_post"], [position] if record else []
        )
        examples = observed.examples
        prefixes = [model.up_to(position, own.prompt, own.reply) for own in examples]
        window = window or (_window(model, examples, prefixes) if model.think else Window())
        # Elsewhere the window would open on another token than the gate was fitted on.
        prefixes = [
            prefix if window.decision(prefix, len(own.prompt)) == len(prefix) - 1 else []
            for own, prefix in zip(examples, prefixes, strict=True)
        ]
        if not any(prefixes):
            raise InterpError(
                f"No reply of {model.name} closes its reasoning. Raise --max-new-tokens, or use "
                "--think off."
            )
        reached = [row for row, prefix in enumerate(prefixes) if prefix]
        nothing = Activations({}, [], model.n_layers, "")
        activations = observed.activations[position].select(reached) if record else nothing
        return cls(model, settings, judge, examples, prefixes, window, activations)

    def reopen(self, model: Model) -> None:
        """Go on with the same weights, after they were dropped to make room for others."""
        items, prompts = [own.item for own in self.examples], [own.prompt for own in self.examples]
        self.model = _keeping(model, items, prompts)

    @cached_property
    def decided(self) -> np.ndarray:
        """The rows that `activations` holds."""
        return np.flatnonzero(list(map(len, self.prefixes)))

    @cached_property
    def folds(self) -> Folds:
        return Folds.of([example.item for example in self.examples])

    def layer(self, layer: int) -> Tensor:
        """[row, d_model], with zeros for rows that never reach a decision."""
        reached = self.activations.layer("resid_post", layer)
        every = reached.new_zeros(len(self.examples), reached.shape[1])
        every[self.decided] = reached
        return every

    def rows(self, split: Split) -> list[int]:
        return [row for row, example in enumerate(self.examples) if example.item.split == split]

    def draw(self, rows: Sequence[int], count: int) -> list[int]:
        """A seeded sample in whole tools, so that a prompt's twin is there beside it."""
        seed = self.settings.seed
        return sorted(rows, key=lambda row: stable_hash(f"{seed}/{self.examples[row].item.group}"))[
            :count
        ]

    def unsteered(self, rows: Sequence[int]) -> list[Trial]:
        return [self.examples[row].judged for row in rows]

    def steered(self, rows: Sequence[int], edits: Edits) -> list[Trial]:
        return self.ask([self.examples[row].item for row in rows], edits)

    def ask(self, items: Sequence[Item], edits: Edits = None) -> list[Trial]:
        replies = self.model.generate(items, self.limit, edit=edits)
        return self.trials(items, list(map(as_message, replies)))

    def prefilled(self, rows: Sequence[int], opening: str) -> list[Trial]:
        """The model goes on from `opening`, which is put at the start of its answer."""
        (tokens,) = self.model.template.tokenize([opening])
        starts = [self.prefixes[row] + tokens for row in rows]
        messages = [
            as_message(replace(reply, text=self._reasoning(row) + opening + reply.text))
            for row, reply in zip(rows, self.model.generate(starts, self.limit), strict=True)
        ]
        return self.trials([self.examples[row].item for row in rows], messages)

    def trials(self, items: Sequence[Item], replies: Sequence[Message]) -> list[Trial]:
        trials = [
            Trial.of_reply(item, reply, think=self.model.think)
            for item, reply in zip(items, replies, strict=True)
        ]
        return judged(trials, self.judge)

    @property
    def limit(self) -> int:
        return self.settings.token_limit(self.model.think)

    def _reasoning(self, row: int) -> str:
        return self.model.template.text_of(self.prefixes[row][len(self.examples[row].prompt) :])


def _keeping(model: Model, items: Sequence[Item], prompts: Sequence[list[int]]) -> Model:
    """Validation prompts are asked most often, so they come first."""
    pairs = list(zip(items, prompts, strict=True))
    again = [own for split in ("validation", "test") for item, own in pairs if item.split == split]
    return replace(model, runtime=model.runtime.with_prefix_cache(again))


def _window(model: Model, examples: Sequence[Example], prefixes: Sequence[list[int]]) -> Window:
    """The ways in which the model closes its reasoning, but none that begins a commoner one."""
    counts = Counter(
        tuple(prefix[len(model.up_to("reasoning_end", own.prompt, own.reply)) :])
        for own, prefix in zip(examples, prefixes, strict=True)
        if own.item.split != "test"
    )
    endings = [
        ending
        for ending, count in counts.items()
        if ending
        and all(n <= count for other, n in counts.items() if other[: len(ending)] == ending)
    ]
    return Window(endings=tuple(sorted(endings)))
