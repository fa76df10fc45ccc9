"""The data that each recipe learns from: examples to imitate for sft, and items for the rest."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from interp.errors import InterpError
from interp.evaluation.metrics.reward import is_solvable
from interp.storage import fingerprint
from interp.tasks import Item, toolbox_for
from interp.training.chat_format import SFTExample
from interp.training.config import TrainConfig
from interp.training.schema import TrainingDataInfo
from interp.training.sft_data import with_indecision, write_examples

_LABELLED = "an `expected` call or `answers`"
_RUNNING = '`answers` and tools that run, as in --items calculator (items="calculator" in train)'


def choose_data(items: Sequence[Item], config: TrainConfig) -> list[Any]:
    """The recipe's data, from the groups that have no item outside the train split."""
    held_out = {item.group for item in items if item.split != "train"}
    usable = [item for item in items if item.group not in held_out]
    choose, need = _CHOICES["kdpo" if config.call_penalty else config.recipe]
    if not (data := choose(usable)):
        raise InterpError(
            f"None of the {len(items)} items can be used for {config.recipe}. It needs items "
            f'with "split": "train" and {need}.'
        )
    return data


def describe_data(data: Sequence[Item | SFTExample]) -> TrainingDataInfo:
    items = [entry.item if isinstance(entry, SFTExample) else entry for entry in data]
    return {
        "conditions": dict(Counter(item.condition for item in items)),
        "groups": len({item.group for item in items}),
        "fingerprint": fingerprint([asdict(entry) for entry in data])[:16],
    }


def _examples(items: Sequence[Item]) -> list[SFTExample]:
    return [example for item in items for example in write_examples(item)]


def _tasks(items: Sequence[Item]) -> list[Item]:
    """The solvable tool tasks, or if there are none, the solvable questions."""
    solvable = list(filter(is_solvable, items))
    return [item for item in solvable if item.should != "answer"] or solvable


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
    "dpo": (_present_and_absent, "an `expected` call, or a condition that should be declined"),
    "relign": (_decisions, "an `expected` call, or a condition that should be declined"),
    "kdpo": (_episodes, _RUNNING),
}
