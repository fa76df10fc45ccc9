"""All the generation that an evaluation needs from one model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from interp.evaluation.config import EvalConfig
from interp.evaluation.episodes import play_episodes
from interp.evaluation.generation.endpoint import ServedModel
from interp.evaluation.generation.models import LocalModel
from interp.evaluation.metrics.reward import is_solvable
from interp.evaluation.trials import Trial
from interp.tasks import Item, Message, Toolbox

_KNOWLEDGE_TEMPERATURE = 0.7


def ask_items(
    subject: LocalModel | ServedModel,
    items: Sequence[Item],
    toolboxes: Sequence[Toolbox | None],
    settings: EvalConfig,
) -> list[Trial]:
    """Every sample of every item, not yet judged."""
    limit = settings.token_limit(subject.think)
    ask = partial(subject.reply, max_new_tokens=limit, seed=settings.seed)
    shown = [settings.apply(item) for item in items]
    unaided = ask_unaided(subject, items, shown, settings)
    return [
        Trial(
            episode=episode,
            sample=sample,
            think=subject.think,
            unaided=tuple(unaided.get(episode.item.id, ())),
        )
        for sample in range(settings.samples)
        for episode in play_episodes(
            partial(ask, temperature=settings.temperature, sample=sample),
            shown,
            toolboxes,
            turns=settings.turns,
        )
    ]


def ask_unaided(
    subject: LocalModel | ServedModel,
    items: Sequence[Item],
    shown: Sequence[Item],
    settings: EvalConfig,
) -> dict[str, list[Message]]:
    """By item id, samples without tools of each question that has an answer."""
    questions = [
        replace(seen, tools=())
        for item, seen in zip(items, shown, strict=True)
        if item.tools and item.answers and is_solvable(item)
    ]
    unaided: dict[str, list[Message]] = {question.id: [] for question in questions}
    for sample in range(settings.knowledge_samples if questions else 0):
        replies = subject.reply(
            questions,
            max_new_tokens=settings.token_limit(subject.think),
            seed=settings.seed,
            temperature=_KNOWLEDGE_TEMPERATURE,
            sample=sample,
        )
        for question, reply in zip(questions, replies, strict=True):
            unaided[question.id].append(reply)
    return unaided
