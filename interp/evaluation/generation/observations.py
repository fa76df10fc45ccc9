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
    item: Item
    prompt: list[int]
    reply: Sequence[int] = ()
    trial: Trial | None = None
    """None if the model was not asked to reply."""

    @property
    def judged(self) -> Trial:
        assert self.trial is not None
        return self.trial


@dataclass(frozen=True)
class Observations:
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
        return cls(list(map(Example, items, prompts)), {"last": model.record(prompts, sites)})

    @classmethod
    def of_replies(
        cls,
        model: Model,
        items: Sequence[Item],
        prompts: Sequence[list[int]],
        settings: EvalConfig,
        judge: ProseJudge,
        sites: Sequence[Site] = (),
        positions: Sequence[Position] = (),
    ) -> Self:
        """An example for each sample of each item. The items already carry any system prompt."""
        decoding = SamplingParams(
            max_new_tokens=settings.token_limit(model.think),
            temperature=settings.temperature,
            seed=settings.seed,
        )
        samples = [sample for sample in range(settings.samples) for _ in items]
        asked = list(map(Example, items, prompts)) * settings.samples
        replies, activations = model.observe(
            [example.prompt for example in asked], decoding, sites, positions, sample=samples
        )
        unaided = ask_unaided(LocalModel(model, None), items, items, settings)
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
