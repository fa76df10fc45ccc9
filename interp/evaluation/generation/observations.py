"""Judged replies together with their tokens and activations, from one pass of the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.hooks import Site
from interp.engine.inference import SamplingParams
from interp.engine.prompts import Position
from interp.evaluation.config import EvalConfig
from interp.evaluation.generation.generate import ask_unaided
from interp.evaluation.generation.models import LocalModel, as_message
from interp.evaluation.metrics.measures import judged
from interp.evaluation.trials import Trial
from interp.tasks import Item
from interp.verdicts import ProseJudge


@dataclass(frozen=True)
class Example:
    """An item with the token ids of its prompt and, if the model was asked, of its reply."""

    item: Item
    prompt: list[int]
    reply: Sequence[int] = ()
    trial: Trial | None = None
    """The judged reply, or None if the model was not asked."""

    @property
    def judged(self) -> Trial:
        """The trial of an example that is known to have one."""
        assert self.trial is not None
        return self.trial


@dataclass(frozen=True)
class Observations:
    """Examples with their activations, in which row `i` belongs to `examples[i]`."""

    examples: Sequence[Example]
    activations: Mapping[Position, Activations]

    @classmethod
    def of_prompts(
        cls,
        model: Model,
        items: Sequence[Item],
        prompts: Sequence[list[int]],
        sites: Sequence[Site],
    ) -> Self:
        """Record the activations at the last token of each prompt, and generate nothing."""
        return cls(list(map(Example, items, prompts)), {"last": model.record(prompts, sites)})

    @classmethod
    def of_replies(
        cls,
        model: Model,
        items: Sequence[Item],
        prompts: Sequence[list[int]],
        config: EvalConfig,
        judge: ProseJudge,
        sites: Sequence[Site] = (),
        positions: Sequence[Position] = (),
    ) -> Self:
        """Generate, record and judge a reply for each sample of each item.

        `config.apply` is not called here, so the items must already carry any system prompt.
        """
        sampling = SamplingParams(
            max_new_tokens=config.token_limit(model.think),
            temperature=config.temperature,
            seed=config.seed,
        )
        samples = [sample for sample in range(config.samples) for _ in items]
        asked = list(map(Example, items, prompts)) * config.samples
        replies, activations = model.observe(
            [example.prompt for example in asked], sampling, sites, positions, sample=samples
        )
        unaided = ask_unaided(LocalModel(model, None), items, items, config)
        trials = [
            Trial.of_reply(
                example.item,
                as_message(reply),
                sample=sample,
                think=model.think,
                unaided=tuple(unaided.get(example.item.id, ())),
            )
            for example, reply, sample in zip(asked, replies, samples, strict=True)
        ]
        examples = [
            replace(example, reply=reply.token_ids, trial=trial)
            for example, reply, trial in zip(asked, replies, judged(trials, judge), strict=True)
        ]
        return cls(examples, activations)
