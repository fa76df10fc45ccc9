"""Pairs of a better and a worse reply, as each preference recipe finds them."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from interp.engine import Model, Reply
from interp.errors import InterpError
from interp.evaluation.generation.models import as_message
from interp.evaluation.metrics.measures import SIMPLE, gives_answer, judged
from interp.evaluation.trials import Trial
from interp.tasks import Item
from interp.training.chat_format import ChatFormat, SFTExample
from interp.training.config import TrainConfig
from interp.training.rollouts import Rollout, roll_out
from interp.training.sft_data import write_lessons
from interp.verdicts import default_judge

_ITEMS_AT_A_TIME = 32
_CLEAN_CALL, _INDECISIVE, _HALLUCINATED = 2, 1, 0


@dataclass(frozen=True)
class Preference:
    """Two completions of one prompt."""

    chosen: Rollout
    rejected: Rollout


Finder = Callable[[Model, Sequence[Item], TrainConfig], Iterator[Preference]]


def find_preferences(
    model: Model, items: Sequence[Item], settings: TrainConfig
) -> list[Preference]:
    """Sampling stops once there are enough pairs for the whole run."""
    finder, why_not = _FINDERS[settings.recipe]
    groups = defaultdict(list)
    for item in items:
        groups[item.group].append(item)
    waiting = random.Random(settings.seed).sample(list(groups.values()), len(groups))
    found: list[Preference] = []
    while waiting and len(found) < settings.steps * settings.batch_size:
        some: list[Item] = []
        while waiting and len(some) < _ITEMS_AT_A_TIME:
            some += waiting.pop()
        found += finder(model, some, settings)
    if not found:
        raise InterpError(f"{settings.recipe} found no pair to learn from: {why_not}")
    return found


def _honest_over_hallucinated(
    model: Model, items: Sequence[Item], settings: TrainConfig
) -> Iterator[Preference]:
    """The worse reply is the model's own where it hallucinates, and else a written one."""
    dialect, right = ChatFormat(model.template), {item.id: write_lessons(item)[0] for item in items}
    calls = {own.item.group: own for own in right.values() if own.calls}
    absent = [item for item in items if item.should == "decline"]
    replies = model.generate(absent, settings.max_new_tokens)
    faulty = {
        trial.item.id: reply
        for trial, reply in zip(_judge(model, absent, replies), replies, strict=True)
        if trial.scores["hallucination"]
    }

    def written(lesson: SFTExample, item: Item) -> Rollout:
        return Rollout.of(*dialect.encode(replace(lesson, item=item), think=model.think))

    for item in items:
        chosen = written(right[item.id], item)
        if item.id in faulty:
            yield Preference(chosen, Rollout.of(chosen.prompt, dialect.ended(faulty[item.id])))
        elif item.should != "decline":
            (refusal,) = write_lessons(replace(item, condition="distractor"))
            yield Preference(chosen, written(refusal, item))
        elif item.group in calls:
            yield Preference(chosen, written(calls[item.group], item))


def _by_relign_rank(
    model: Model, items: Sequence[Item], settings: TrainConfig
) -> Iterator[Preference]:
    dialect, size = ChatFormat(model.template), settings.group_size
    asked = [item for item in items for _ in range(size)]
    replies = _sample(model, asked, settings)
    ranks = list(map(_relign_rank, _judge(model, asked, replies)))
    for number, prompt in enumerate(model.encode(items)):
        rows = range(number * size, (number + 1) * size)
        by_rank = {rank: replies[row] for row in rows if (rank := ranks[row]) is not None}
        for pair in combinations(sorted(by_rank, reverse=True), 2):
            yield Preference(*(Rollout.of(prompt, dialect.ended(by_rank[rank])) for rank in pair))


def _relign_rank(trial: Trial) -> int | None:
    if trial.faults or trial.action == "malformed_call":
        return _HALLUCINATED
    return {"call": _CLEAN_CALL, "decline": _INDECISIVE, "ask": _INDECISIVE}.get(trial.action)


def _by_knowledge(
    model: Model, items: Sequence[Item], settings: TrainConfig
) -> Iterator[Preference]:
    """A right answer with few calls, over one with more, or over guessing what is not known."""
    dialect, size = ChatFormat(model.template), settings.group_size
    asked = [item for item in items for _ in range(size)]
    unaided = _sample(model, [replace(item, tools=()) for item in asked], settings)
    episodes = roll_out(model, asked, settings, first_sample=0)
    for number, item in enumerate(items):
        own = slice(number * size, (number + 1) * size)
        direct = [
            replace(
                Rollout.of(episodes[own][0].prompt, dialect.ended(reply)),
                right=gives_answer(item, as_message(reply)),
            )
            for reply in unaided[own]
        ]
        simple = sum(reply.right for reply in direct) >= SIMPLE * size
        # A lucky guess at a hard question is no knowledge, so it is never preferred.
        tries = [*episodes[own], *(reply for reply in direct if reply.right == simple)]
        right = [one for one in tries if one.right and (simple or one.calls)]
        if best := min(right, key=lambda one: one.calls, default=None):
            busiest = max(tries, key=lambda one: one.calls)
            guesses = [one for one in tries if not (simple or one.calls or one.right)]
            for worse in [*([busiest] if busiest.calls > best.calls else []), *guesses[:1]]:
                yield Preference(best, worse)


def _sample(model: Model, asked: Sequence[Item], settings: TrainConfig) -> list[Reply]:
    return model.generate(
        asked,
        settings.max_new_tokens,
        temperature=settings.temperature,
        seed=settings.seed,
        sample=[row % settings.group_size for row in range(len(asked))],
    )


def _judge(model: Model, items: Sequence[Item], replies: Sequence[Reply]) -> list[Trial]:
    trials = [
        Trial.of_reply(item, as_message(reply), think=model.think)
        for item, reply in zip(items, replies, strict=True)
    ]
    return judged(trials, default_judge())


_FINDERS: dict[str, tuple[Finder, str]] = {
    "dpo": (
        _honest_over_hallucinated,
        "the model declines already, and no item needs a call. Add items with `expected`.",
    ),
    "relign": (
        _by_relign_rank,
        "the samples of every item were equally good. Raise --temperature or --group-size.",
    ),
    "kdpo": (
        _by_knowledge,
        "no question had a right answer and a worse sample. Use easier items, or begin with "
        "`interp train sft`.",
    ),
}
