"""What accompanies a run: the checks of its checkpoints, and the edit during training."""

import copy
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, Self

from interp.engine import Model, load_model
from interp.errors import InterpError
from interp.tasks import INDECISIVE_TOOLS, Item
from interp.training.checks import Checker
from interp.training.config import TrainConfig
from interp.training.data import items_of, train_items
from interp.training.direction import Direction, TrainingEdit, choose_layer
from interp.training.schema import Check
from interp.training.sharding import copy_weights, will_shard
from interp.training.trainable_model import TrainableModel
from interp.training.twins import Twins, find_twins

_TWINS_FOR_DIRECTION = 32
_USUAL_CHECK_SIZE = 32
_USUAL_TOKEN_LIMIT = 256
_ROOM_TO_REPLY = 16


@dataclass(frozen=True)
class Sampler:
    """The engine's view of the weights in training, from which replies are sampled.

    Replies end at different times, and a sharded model must keep in step with the others. So under
    FSDP each process samples from a whole copy, which `current` brings up to date.
    """

    model: Model
    trained: Any
    replica: Any

    @classmethod
    def of(cls, trainable: TrainableModel, config: TrainConfig) -> Self:
        model, replica = trainable.model, None
        if will_shard():
            replica = copy.deepcopy(trainable.network)
            model = load_model(replica, model.tokenizer, cache=False)
        return cls(model.with_think(config.samples_think), trainable.network, replica)

    def current(self) -> Model:
        if self.replica is not None:
            copy_weights(self.trained, self.replica)
        return self.model


@dataclass(frozen=True)
class Monitor:
    """The sampler, the checker and the edit of one run. Build it from the starting weights."""

    sampler: Sampler | None
    checker: Checker | None
    edit: TrainingEdit

    @classmethod
    def of(
        cls,
        trainable: TrainableModel,
        items: Sequence[Item],
        data: Sequence[Any],
        config: TrainConfig,
        check_size: int | None,
    ) -> Self:
        if check_size is None:
            # Under FSDP a check needs a whole copy of the model, which only grpo holds anyway.
            check_size = 0 if will_shard() and config.recipe != "grpo" else _USUAL_CHECK_SIZE
        model = trainable.model.with_think(config.samples_think)
        layer = choose_layer(model, config)
        trained = find_twins(train_items(items), random.Random(0))
        held_out = find_twins([i for i in items if i.split == "validation"], random.Random(0))
        # Where the train twins must also be checked, the two uses take them from opposite ends.
        checked = _usable(model, held_out or trained[::-1], config, check_size)
        wanted = _TWINS_FOR_DIRECTION if checked or config.direction else 0
        fitted = _usable(model, trained, config, wanted)
        direction = Direction.fit(model, fitted, layer) if fitted else None
        if config.direction and not direction:
            raise InterpError(f"No twins fit the context of {model.name}. Use shorter items.")
        # Supervised replies end as they are taught to, so without twins there is nothing to check.
        unpaired = () if checked or config.recipe == "sft" else items_of(data)[:check_size]
        others = [item for item in unpaired if _fits(model, item)]
        checker = None
        if checked or others:
            checker = Checker(
                twins=list(islice(cycle(checked), check_size)),
                others=list(islice(cycle(others), check_size)),
                direction=direction,
                max_new_tokens=config.max_new_tokens or _USUAL_TOKEN_LIMIT,
            )
        sampler = Sampler.of(trainable, config) if checker or config.recipe == "grpo" else None
        return cls(sampler, checker, TrainingEdit(direction, config))

    def check(self, step: int) -> Check | None:
        """Check the weights as they would be saved, or return None if nothing is checked."""
        if not (self.checker and self.sampler):
            return None
        with self.edit.paused():
            return self.checker(self.sampler.current(), step)


def _usable(model: Model, twins: Sequence[Twins], config: TrainConfig, count: int) -> list[Twins]:
    """The first `count` twins that the model can be asked, with the tools that training offers."""
    extra = INDECISIVE_TOOLS if config.indecisive else ()
    shown = (Twins(*(item.with_tools(extra) for item in pair)) for pair in twins)
    return list(islice((pair for pair in shown if all(_fits(model, i) for i in pair)), count))


def _fits(model: Model, item: Item) -> bool:
    """A run must not fail on an item that it only checks."""
    try:
        (prompt,) = model.encode([item])
    except InterpError:
        return False
    return len(prompt) + _ROOM_TO_REPLY < model.runtime.capabilities.context
