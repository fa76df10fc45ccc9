"""Asking one model for all the replies that an evaluation needs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from interp.evaluation.config import EvalConfig
from interp.evaluation.episodes import play_episodes
from interp.evaluation.generation.endpoint import ServedModel
from interp.evaluation.generation.models import LocalModel
from interp.evaluation.generation.served_replies import check_failures
from interp.evaluation.metrics.reward import is_solvable
from interp.evaluation.trials import Trial
from interp.tasks import Item, Message, Toolbox

_KNOWLEDGE_TEMPERATURE = 0.7


def ask_items(
    model: LocalModel | ServedModel,
    items: Sequence[Item],
    toolboxes: Sequence[Toolbox | None],
    config: EvalConfig,
) -> list[Trial]:
    """Return a trial for every sample of every item. The trials are not yet judged."""
    limit = config.token_limit(model.think)
    ask = partial(model.reply, max_new_tokens=limit, seed=config.seed)
    shown = [config.apply(item) for item in items]
    unaided = ask_unaided(model, items, shown, config)
    trials = [
        Trial(
            episode=episode,
            sample=sample,
            think=model.think,
            unaided=tuple(unaided.get(episode.item.id, ())),
        )
        for sample in range(config.samples)
        for episode in play_episodes(
            partial(ask, temperature=config.temperature, sample=sample),
            shown,
            toolboxes,
            turns=config.turns,
        )
    ]
    check_failures(model.name, [trial.reply for trial in trials])
    return trials


def ask_unaided(
    model: LocalModel | ServedModel,
    items: Sequence[Item],
    shown: Sequence[Item],
    config: EvalConfig,
) -> dict[str, list[Message]]:
    """Ask each question that has an answer with no tools on offer, and return the replies by id.

    The share of these replies that are right is the question's knowledge availability. `shown`
    holds the same items as the model sees them, after `EvalConfig.apply`.
    """
    questions = [
        replace(seen, tools=())
        for item, seen in zip(items, shown, strict=True)
        if item.tools and item.answers and is_solvable(item)
    ]
    unaided: dict[str, list[Message]] = {question.id: [] for question in questions}
    for sample in range(config.knowledge_samples if questions else 0):
        replies = model.reply(
            questions,
            max_new_tokens=config.token_limit(model.think),
            seed=config.seed,
            temperature=_KNOWLEDGE_TEMPERATURE,
            sample=sample,
        )
        for question, reply in zip(questions, replies, strict=True):
            unaided[question.id].append(reply)
    return unaided
