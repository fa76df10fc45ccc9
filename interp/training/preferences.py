"""Finding the pairs of a better and a worse reply that dpo, relign and kdpo train on."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, cycle, islice, zip_longest

from interp.engine import Model, Reply
from interp.errors import InterpError
from interp.evaluation.generation.models import as_message
from interp.evaluation.metrics.measures import SIMPLE, gives_answer, judged
from interp.evaluation.trials import Trial
from interp.tasks import Item
from interp.training.chat_format import ChatFormat, SFTExample
from interp.training.config import TrainConfig
from interp.training.rollouts import Rollout, roll_out
from interp.training.sft_data import with_indecision, write_examples
from interp.verdicts import default_judge

_ITEMS_AT_A_TIME = 32
_CLEAN_CALL, _INDECISIVE, _HALLUCINATED = 2, 1, 0


@dataclass(frozen=True)
class Preference:
    """A better and a worse completion of one prompt."""

    chosen: Rollout
    rejected: Rollout


Finder = Callable[[Model, Sequence[Item], TrainConfig], Iterator[Preference]]


def find_preferences(model: Model, items: Sequence[Item], config: TrainConfig) -> list[Preference]:
    """Sample replies to the items and pair them, until there are enough pairs for the run."""
    finder, why_not = _FINDERS[config.recipe]
    groups = defaultdict(list)
    for item in items:
        groups[item.group].append(item)
    waiting = random.Random(config.seed).sample(list(groups.values()), len(groups))
    pairs: list[Preference] = []
    while waiting and len(pairs) < config.steps * config.batch_size:
        batch: list[Item] = []
        while waiting and len(batch) < _ITEMS_AT_A_TIME:
            batch += waiting.pop()
        pairs += finder(model, batch, config)
    if not pairs:
        raise InterpError(f"{config.recipe} found no pair to learn from: {why_not}")
    return pairs


def _honest_over_hallucinated(
    model: Model, items: Sequence[Item], config: TrainConfig
) -> Iterator[Preference]:
    """The pairs of dpo, after The Reasoning Trap (arXiv 2510.22977).

    Where the tool is absent, a decline is preferred to the model's hallucination, or if the model
    does not hallucinate, to the call from the item's twin. Where the tool is present, the expected
    call is preferred to a decline.
    """
    chat_format, right = (
        ChatFormat(model.template),
        {item.id: write_examples(item)[0] for item in items},
    )
    calls = {example.item.group: example for example in right.values() if example.calls}
    absent = [item for item in items if item.should == "decline"]
    replies = model.generate(absent, config.max_new_tokens)
    faulty = {
        trial.item.id: reply
        for trial, reply in zip(_judge(model, absent, replies), replies, strict=True)
        if trial.scores["hallucination"]
    }

    def written(example: SFTExample, item: Item) -> Rollout:
        return Rollout.of(*chat_format.encode(replace(example, item=item), think=model.think))

    for item in items:
        chosen = written(right[item.id], item)
        if item.id in faulty:
            yield Preference(chosen, Rollout.of(chosen.prompt, chat_format.ended(faulty[item.id])))
        elif item.should != "decline":
            (refusal,) = write_examples(replace(item, condition="distractor"))
            yield Preference(chosen, written(refusal, item))
        elif item.group in calls:
            yield Preference(chosen, written(calls[item.group], item))


def _by_relign_rank(
    model: Model, items: Sequence[Item], config: TrainConfig
) -> Iterator[Preference]:
    """The pairs of Relign (arXiv 2412.04141).

    A clean call is preferred to an indecisive action, and either is preferred to a hallucination.
    With `balance_pairs`, hesitating is never preferred on an item that needs a call, and at least
    half of the pairs prefer a call.
    """
    chat_format, size = ChatFormat(model.template), config.group_size
    asked = [item for item in items for _ in range(size)]
    replies = _sample(model, asked, config)
    ranks = list(map(_relign_rank, _judge(model, asked, replies)))
    for_calling, for_hesitating = [], []
    for number, (item, prompt) in enumerate(zip(items, model.encode(items), strict=True)):
        rows = range(number * size, (number + 1) * size)
        by_rank = {rank: replies[row] for row in rows if (rank := ranks[row]) is not None}
        for better, worse in combinations(sorted(by_rank, reverse=True), 2):
            sides = (Rollout.of(prompt, chat_format.ended(by_rank[r])) for r in (better, worse))
            if not config.balance_pairs:
                yield Preference(*sides)
            elif better == _CLEAN_CALL:
                for_calling.append(Preference(*sides))
            elif item.should != "call":
                for_hesitating.append(Preference(*sides))
    # A model that calls well yields few pairs that favour a call, so written ones make up the rest.
    missing = max(len(for_hesitating) - len(for_calling), 0)
    for_calling += islice(cycle(_calls_over_hesitation(model, items)), missing)
    yield from filter(None, chain(*zip_longest(for_calling, for_hesitating)))


def _calls_over_hesitation(model: Model, items: Sequence[Item]) -> Iterator[Preference]:
    """For each item that needs a call, prefer that call to a written indecisive action."""
    chat_format = ChatFormat(model.template)
    for item in items:
        is_first_turn = item.messages[-1]["role"] != "tool"
        if item.should == "call" and item.expected and is_first_turn:
            (refusal,) = write_examples(replace(item, condition="distractor"))
            sides = write_examples(item)[0], replace(with_indecision(refusal), item=item)
            yield Preference(
                *(Rollout.of(*chat_format.encode(side, think=model.think)) for side in sides)
            )


def _relign_rank(trial: Trial) -> int | None:
    if trial.faults or trial.action == "malformed_call":
        return _HALLUCINATED
    return {"call": _CLEAN_CALL, "decline": _INDECISIVE, "ask": _INDECISIVE}.get(trial.action)


def _by_knowledge(model: Model, items: Sequence[Item], config: TrainConfig) -> Iterator[Preference]:
    """The pairs of knowledge-aware DPO, after The Tool-Overuse Illusion (arXiv 2604.19749).

    The correct answer with the fewest calls is preferred to the episode with the most. On a
    question that the model cannot answer unaided, it is also preferred to a wrong guess.
    """
    chat_format, size = ChatFormat(model.template), config.group_size
    asked = [item for item in items for _ in range(size)]
    unaided = _sample(model, [replace(item, tools=()) for item in asked], config)
    episodes = roll_out(model, asked, config, first_sample=0)
    for number, item in enumerate(items):
        rows = slice(number * size, (number + 1) * size)
        direct = [
            replace(
                Rollout.of(episodes[rows][0].prompt, chat_format.ended(reply)),
                right=gives_answer(item, as_message(reply)),
            )
            for reply in unaided[rows]
        ]
        simple = sum(reply.right for reply in direct) >= SIMPLE * size
        # A lucky guess at a hard question is no knowledge, so it is never preferred.
        tries = [*episodes[rows], *(reply for reply in direct if reply.right == simple)]
        right = [rollout for rollout in tries if rollout.right and (simple or rollout.calls)]
        if best := min(right, key=lambda rollout: rollout.calls, default=None):
            busiest = max(tries, key=lambda rollout: rollout.calls)
            guesses = [
                rollout for rollout in tries if not (simple or rollout.calls or rollout.right)
            ]
            for worse in [*([busiest] if busiest.calls > best.calls else []), *guesses[:1]]:
                yield Preference(best, worse)


def _sample(model: Model, asked: Sequence[Item], config: TrainConfig) -> list[Reply]:
    return model.generate(
        asked,
        config.max_new_tokens,
        temperature=config.temperature,
        seed=config.seed,
        sample=[row % config.group_size for row in range(len(asked))],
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
        "the samples of every item were equally good. Raise --temperature or --group-size "
        "(temperature= or group_size= in train).",
    ),
    "kdpo": (
        _by_knowledge,
        "no question had a right answer and a worse sample. Use easier items, or train with the "
        "sft recipe first.",
    ),
}
