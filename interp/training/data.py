"""The data that each recipe learns from: examples to imitate for sft, and items for the rest."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

from interp.errors import InterpError
from interp.evaluation.baseline import unmarked
from interp.evaluation.metrics.reward import is_solvable
from interp.storage import fingerprint
from interp.tasks import Item, toolbox_for
from interp.tasks.item import is_unsolvable
from interp.training.chat_format import SFTExample
from interp.training.config import TrainConfig
from interp.training.schema import TrainingDataInfo
from interp.training.sft_data import with_indecision, write_examples
from interp.training.twins import find_twins

_LABELLED = "an `expected` call or `answers`"
_RUNNING = '`answers` and tools that run, as in --items calculator (items="calculator" in train)'


def choose_data(items: Sequence[Item], config: TrainConfig) -> list[Any]:
    """The recipe's data, from the groups that have no item outside the train split."""
    usable = train_items(items)
    if config.reward == "outcome":
        choose, need = _CHOICES["kdpo" if config.call_penalty else config.recipe]
    else:
        choose, need = _CHOICES["joint" if config.reward == "joint" else "function"]
    if not (data := choose(usable)):
        raise InterpError(
            f"None of the {len(items)} items can be used for {config.recipe}. It needs items "
            f'with "split": "train" and {need}.'
        )
    return data


def train_items(items: Sequence[Item]) -> list[Item]:
    held_out = {item.group for item in items if item.split != "train"}
    return [item for item in items if item.group not in held_out]


def items_of(data: Sequence[Item | SFTExample]) -> list[Item]:
    return [entry.item if isinstance(entry, SFTExample) else entry for entry in data]


def describe_twins(items: Sequence[Item]) -> str:
    """The fingerprint of the twins that a direction is fitted on."""
    if not (twins := find_twins(train_items(items), random.Random(0))):
        raise InterpError(
            'A direction is fitted on items with "split": "train", of which some need a call and '
            "some should be declined or asked about. Add both kinds, or leave out the direction."
        )
    return _fingerprint([item for pair in twins for item in pair])


def describe_data(data: Sequence[Item | SFTExample]) -> TrainingDataInfo:
    items = items_of(data)
    return {
        "conditions": dict(Counter(item.condition for item in items)),
        "groups": len({item.group for item in items}),
        "fingerprint": _fingerprint(data),
    }


def _fingerprint(data: Sequence[Item | SFTExample]) -> str:
    entries = (
        replace(entry, item=unmarked(entry.item))
        if isinstance(entry, SFTExample)
        else unmarked(entry)
        for entry in data
    )
    return fingerprint([asdict(entry) for entry in entries])[:16]


def _examples(items: Sequence[Item]) -> list[SFTExample]:
    return [example for item in items for example in write_examples(item)]


def _tasks(items: Sequence[Item]) -> list[Item]:
    """The solvable tool tasks, or if there are none, the solvable questions."""
    solvable = list(filter(is_solvable, items))
    return [item for item in solvable if item.should != "answer"] or solvable


def _solvable_and_not(items: Sequence[Item]) -> list[Item]:
    """With only one kind of item, the joint reward would teach always or never calling."""
    solvable, unsolvable = any(map(is_solvable, items)), any(map(is_unsolvable, items))
    return (
        [i for i in items if is_solvable(i) or is_unsolvable(i)] if solvable and unsolvable else []
    )


def _present_and_absent(items: Sequence[Item]) -> list[Item]:
    return [i for i in items if i.should == "decline" or (i.should == "call" and i.expected)]


def _decisions(items: Sequence[Item]) -> list[Item]:
    """The turns whose correct reply is a call, counting Relign's indecisive actions as calls."""
    return [example.item for example in map(with_indecision, _examples(items)) if example.calls]


def _episodes(items: Sequence[Item]) -> list[Item]:
    return [item for item in items if item.answers and is_solvable(item) and toolbox_for(item)]


_CHOICES: dict[str, tuple[Callable[[Sequence[Item]], list[Any]], str]] = {
    "sft": (_examples, _LABELLED),
    "grpo": (_tasks, _LABELLED),
    "joint": (
        _solvable_and_not,
        f"{_LABELLED}, and for the joint reward also some that should be declined or asked about",
    ),
    "function": (list, "no other split in their group"),
    "dpo": (_present_and_absent, "an `expected` call, or a condition that should be declined"),
    "relign": (_decisions, "an `expected` call, or a condition that should be declined"),
    "kdpo": (_episodes, _RUNNING),
}
