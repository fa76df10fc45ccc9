"""The model with its unsteered replies and activations, which searching and scoring share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float
from torch import Tensor

from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.hooks import Edits, Window
from interp.engine.prompts import Position, opens_reasoning, reply_opening
from interp.errors import InterpError, warn
from interp.evaluation.config import EvalConfig
from interp.evaluation.generation.models import as_message
from interp.evaluation.generation.observations import Example, Observations
from interp.evaluation.metrics.measures import judged
from interp.evaluation.trials import Trial
from interp.probing.cross_validation import Folds
from interp.steering.fault_types import FaultType
from interp.tasks import Item, Message, Split, load_items
from interp.tasks.splits import stable_hash
from interp.verdicts import ProseJudge

_ORDINARY_PROMPTS: dict[Split, int] = {"train": 10, "validation": 6}
_MOST_LEFT_OUT = 0.25


def ordinary_items() -> list[Item]:
    """Prompts without tools that should simply be answered. Gates learn to stay shut on them."""
    return [
        item
        for name in ("chat", "arithmetic")
        for split, count in _ORDINARY_PROMPTS.items()
        for item in load_items(name, split=split, tools=count)
    ]


@dataclass
class SteeringContext:
    """A model, its judged replies to some items, and its activations at each decision token.

    The decision token is the last one before the answer begins. It ends the prompt, or in a
    thinking model, the reasoning. A *row* is an index into `examples`. In the context that
    `at_choice` returns, the choice point stands in for the decision token.
    """

    model: Model
    eval_config: EvalConfig
    judge: ProseJudge
    examples: Sequence[Example]
    prefixes: Sequence[list[int]]
    """Each example's tokens up to its decision token, or none if its reasoning never closes."""
    window: Window
    """How an edit finds the decision token in a reply."""
    activations: Activations
    """The residual stream at the decision token, for the examples that reach one, in order."""
    before_answers: Sequence[list[int]]
    """The same as `prefixes`, except that these still reach the answer after `at_choice`."""
    choice_openings: Mapping[str, Sequence[list[int]]] | None = None
    """After `at_choice`, the tokens that turn the reasoning away from a call, by fault type."""

    @classmethod
    def observe(
        cls,
        model: Model,
        items: Sequence[Item],
        eval_config: EvalConfig,
        judge: ProseJudge,
        *,
        record: bool = True,
        window: Window | None = None,
    ) -> Self:
        """Generate and judge a reply to every item.

        With `record`, it also keeps the activations, and the keys and values of the prompts that
        will be asked again. By default, `window` is learnt from how the model closes its reasoning
        on the train and validation items.
        """
        position: Position = "decision" if model.think else "last"
        shown = list(map(eval_config.apply, items))
        prompts = model.encode(shown)
        model = _with_prefix_cache(model, items, prompts) if record else model
        observed = Observations.of_replies(
            model, shown, prompts, eval_config, judge, ["resid_post"], [position] if record else []
        )
        examples = observed.examples
        to_decision = [model.up_to(position, example.prompt, example.reply) for example in examples]
        window = window or (_window(model, examples, to_decision) if model.think else Window())
        # Drop a row whose window would open on another token than the one that was recorded.
        prefixes = [
            prefix if window.decision(prefix, len(example.prompt)) == len(prefix) - 1 else []
            for example, prefix in zip(examples, to_decision, strict=True)
        ]
        if not any(prefixes):
            raise InterpError(
                f"No reply of {model.name} closes its reasoning. Raise --max-new-tokens "
                "(max_new_tokens= in steer), or use --think off (think=False)."
            )
        _warn_of_lost_rows(model, examples, to_decision, prefixes)
        reached = [row for row, prefix in enumerate(prefixes) if prefix]
        nothing = Activations({}, [], model.n_layers, "")
        activations = observed.activations[position].select(reached) if record else nothing
        return cls(model, eval_config, judge, examples, prefixes, window, activations, prefixes)

    def reopen(self, model: Model) -> None:
        """Continue with the same model, after it was freed and loaded again."""
        items, prompts = (
            [example.item for example in self.examples],
            [example.prompt for example in self.examples],
        )
        self.model = _with_prefix_cache(model, items, prompts)

    @cached_property
    def decided(self) -> np.ndarray:
        """The rows that reach a decision token, which are those that `activations` holds."""
        return np.flatnonzero(list(map(len, self.prefixes)))

    @cached_property
    def folds(self) -> Folds:
        return Folds.of([example.item for example in self.examples])

    def layer(self, layer: int) -> Float[Tensor, "row d_model"]:
        """One layer's output at each decision token. It is zero for a row that has none."""
        reached = self.activations.layer("resid_post", layer)
        every = reached.new_zeros(len(self.examples), reached.shape[1])
        every[self.decided] = reached
        return every

    def rows(self, split: Split) -> list[int]:
        return [row for row, example in enumerate(self.examples) if example.item.split == split]

    def draw(self, rows: Sequence[int], count: int) -> list[int]:
        """A seeded sample of rows. It takes whole tools, so a prompt comes with its controls."""
        seed = self.eval_config.seed
        return sorted(rows, key=lambda row: stable_hash(f"{seed}/{self.examples[row].item.group}"))[
            :count
        ]

    def openings(self, fault_type: FaultType) -> Sequence[list[int]]:
        """The tokens with which a right reply may go on from the decision token, best first."""
        if self.choice_openings:
            return self.choice_openings[fault_type.name]
        return self.model.template.tokenize_prose(fault_type.openings)

    def next_token(self, row: int) -> list[int]:
        """The token that follows the row's decision token. The list is empty if there is none."""
        example = self.examples[row]
        if not self.choice_openings:
            return self.model.up_to("first_answer", example.prompt, example.reply)[-1:]
        stop = len(self.prefixes[row])
        return [*example.prompt, *example.reply][stop : stop + 1] if stop else []

    def unsteered(self, rows: Sequence[int]) -> list[Trial]:
        return [self.examples[row].judged for row in rows]

    def steered(self, rows: Sequence[int], edits: Edits) -> list[Trial]:
        return self.ask([self.examples[row].item for row in rows], edits)

    def ask(self, items: Sequence[Item], edits: Edits = None) -> list[Trial]:
        replies = self.model.generate(items, self.limit, edit=edits)
        return self.trials(items, list(map(as_message, replies)))

    def prefilled(self, rows: Sequence[int], opening: str) -> list[Trial]:
        """The judged replies when each answer is made to begin with `opening`."""
        (tokens,) = self.model.template.tokenize([opening])
        starts = [self.before_answers[row] + tokens for row in rows]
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
        return self.eval_config.token_limit(self.model.think)

    def _reasoning(self, row: int) -> str:
        """The text of a reply up to its decision token."""
        prompt, text_of = self.examples[row].prompt, self.model.template.text_of
        # A closing tag is parsed without its opening one, but an answer needs its channel.
        channel = "" if opens_reasoning(text := text_of(prompt)) else reply_opening(text)
        return channel + text_of(self.before_answers[row][len(prompt) :])


def _with_prefix_cache(model: Model, items: Sequence[Item], prompts: Sequence[list[int]]) -> Model:
    """Cache the keys and values of validation prompts, which are asked most, and then of test."""
    pairs = list(zip(items, prompts, strict=True))
    again = [
        prompt for split in ("validation", "test") for item, prompt in pairs if item.split == split
    ]
    return replace(model, runtime=model.runtime.with_prefix_cache(again))


def _window(model: Model, examples: Sequence[Example], prefixes: Sequence[list[int]]) -> Window:
    """Learn the token sequences with which the model closes its reasoning.

    A sequence is left out if it is the beginning or the end of a more common one. So is one with
    which a prompt ends, since the window would then open before the reasoning.
    """
    counts = Counter(
        tuple(prefix[len(model.up_to("reasoning_end", example.prompt, example.reply)) :])
        for example, prefix in zip(examples, prefixes, strict=True)
        if example.item.split != "test"
    )
    for ending in list(counts):
        if any(tuple(example.prompt[-len(ending) :]) == ending for example in examples):
            del counts[ending]
    endings = [
        ending
        for ending, count in counts.items()
        if ending
        and all(
            n <= count
            for other, n in counts.items()
            if ending in (other[: len(ending)], other[-len(ending) :])
        )
    ]
    return Window(endings=tuple(sorted(endings)))


def _warn_of_lost_rows(
    model: Model,
    examples: Sequence[Example],
    to_decision: Sequence[list[int]],
    kept: Sequence[list[int]],
) -> None:
    """Warn if the window misses the decision token of many calls, or of many other replies."""
    for called, kind in ((True, "calls"), (False, "replies without a call")):
        rows = [
            row
            for row, example in enumerate(examples)
            if to_decision[row] and bool(example.judged.call_faults) == called
        ]
        if (lost := sum(not kept[row] for row in rows)) > _MOST_LEFT_OUT * len(rows):
            warn(
                f"{lost} of the {len(rows)} {kind} of {model.name} end their reasoning in another "
                "way than its other replies, so steering can neither learn from them nor change "
                "them. Try --think off (think=False)."
            )
