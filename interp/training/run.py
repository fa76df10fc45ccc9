"""One training run: choose its data, run the steps that it still lacks, and save its result."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from interp import processes
from interp.errors import warn
from interp.progress import track
from interp.tasks import Item
from interp.tasks.validation import Items, checked_items
from interp.training.checks import find_collapse
from interp.training.config import TrainConfig
from interp.training.data import choose_data, describe_data, describe_twins, items_of
from interp.training.direction import choose_layer
from interp.training.monitor import Monitor
from interp.training.packing import sharing_prefixes
from interp.training.result import Training
from interp.training.rewards import Reward
from interp.training.run_folder import RunFolder
from interp.training.schema import TrainingSetup, TrainSettings
from interp.training.sft_data import read_traces
from interp.training.trainable_model import TrainableModel, load_trainable


@dataclass(frozen=True)
class RunInputs:
    """The arguments of `train` that are not in its config. Both stages of Relign share them."""

    model: str
    items: Items
    traces: str | Path | None
    reward: Reward
    check_size: int | None
    on_collapse: str | None
    device: str | None
    dtype: str | None
    overwrite: bool

    def stops_on_collapse(self, config: TrainConfig) -> bool:
        return self.on_collapse == "stop" if self.on_collapse else config.stops_on_collapse


def run_training(
    inputs: RunInputs,
    config: TrainConfig,
    folder: Path,
    sft_stage: TrainConfig | None = None,
    plain: TrainConfig | None = None,
) -> Training:
    """Run whichever steps `folder` has no checkpoint for, after `sft_stage` if there is one.

    `plain` is the config with the papers' settings in place of the defaults that guard against
    collapse. A folder that was begun with it is continued with it.
    """
    started = time.monotonic()
    if inputs.traces:
        items = items_of(data := read_traces(inputs.traces))
    else:
        data = choose_data(items := list(checked_items(inputs.items)), config)
    described = describe_data(data)
    if config.direction:
        described["twins"] = describe_twins(items)
    trainable = load_trainable(inputs.model, config, inputs.device, inputs.dtype)
    choose_layer(trainable.model, config)
    model = trainable.describe()

    def setup_of(chosen: TrainConfig) -> TrainingSetup:
        settings = cast(TrainSettings, {**chosen.stored(), "dtype": inputs.dtype})
        return {"model": model, "items": described, "settings": settings}

    if plain and plain != config and processes.from_main(RunFolder.holds(folder, setup_of(plain))):
        warn(
            f"{folder} was begun with the plain form of {config.recipe}, which can collapse, and "
            "it is continued that way. To train with the defaults, choose another folder."
        )
        config = plain
    run = RunFolder.claim(folder, setup_of(config), inputs.overwrite)
    stops = inputs.stops_on_collapse(config)
    if run.last_step() != config.steps and not (stops and _collapse_of(run)):
        if sft_stage:
            # A value that was given enters the stage's fingerprint as it is, even if it is 1.
            think = trainable.model.think if config.think is None else config.think
            del trainable
            stage = replace(sft_stage, think=think)
            first = run_training(replace(inputs, on_collapse="warn"), stage, folder / "sft")
            started = time.monotonic() - (0 if run.checkpoints else first.seconds or 0)
            trainable = load_trainable(first.checkpoints[-1], config, inputs.device, inputs.dtype)
        _run_trainer(trainable, items, data, config, inputs, run, started)
    return _save_result(run, stops)


def _collapse_of(run: RunFolder) -> str | None:
    checks = run.last_card().get("checks") if run.checkpoints else None
    return find_collapse(checks[0], checks[-1]) if checks else None


def _save_result(run: RunFolder, stops_on_collapse: bool) -> Training:
    card, collapse = run.last_card(), _collapse_of(run)
    result = Training(
        **run.setup,
        curve=card["curve"],
        seconds=card.get("seconds"),
        checkpoints=list(map(str, run.checkpoints)),
        checks=card.get("checks", []),
        collapse=collapse,
        stopped=bool(collapse) and stops_on_collapse,
    )
    if processes.is_main():
        result.save(run.path, inputs=run.fingerprint)
    if result.stopped:
        warn(
            f"{collapse} Training was stopped there. Use an earlier checkpoint, or train again "
            "with a lower learning rate. To go on regardless, add --on-collapse warn "
            '(on_collapse="warn" in train).'
        )
    elif collapse:
        warn(collapse)
    return result


def _run_trainer(
    trainable: TrainableModel,
    items: Sequence[Item],
    data: Sequence[Any],
    config: TrainConfig,
    inputs: RunInputs,
    run: RunFolder,
    started: float,
) -> None:
    from transformers import PrinterCallback

    from interp.training.checkpoints import Checkpointer, restore_weights
    from interp.training.recipes.dpo import dpo_trainer
    from interp.training.recipes.grpo import grpo_trainer
    from interp.training.recipes.sft import sft_trainer
    from interp.training.sharding import is_sharded, replicate_on_cpus

    replicate_on_cpus(trainable.model.device.type)
    monitor = Monitor.of(trainable, items, data, config, inputs.check_size)
    builders: dict[str, Callable[..., Any]] = {"sft": sft_trainer}
    if sampler := monitor.sampler:
        builders["grpo"] = partial(grpo_trainer, sampler=sampler, reward=inputs.reward)
    build, runtime = builders.get(config.recipe, dpo_trainer), trainable.model.runtime
    with ExitStack() as stack:
        trainer = build(trainable, data, config, stack.enter_context(TemporaryDirectory()))
        advance = stack.enter_context(track(config.recipe, config.steps - run.last_step()))
        stops = inputs.stops_on_collapse(config)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(Checkpointer(trainable, config, run, advance, started, monitor, stops))
        if run.checkpoints:
            restore_weights(trainer, run.checkpoints[-1])
        networks = list(filter(None, [runtime.network, getattr(trainer, "ref_model", None)]))
        replicas = [sampler.model.network] if sampler and sampler.replica is not None else []
        stack.enter_context(monitor.edit.applied([*networks, *replicas]))
        # Shards are gathered in each forward pass, so every process must make equally many.
        if not is_sharded(trainer):
            for network in networks:
                stack.enter_context(sharing_prefixes(network, runtime.capabilities.shares_up_to))
        trainer.train(resume_from_checkpoint=str(run.checkpoints[-1]) if run.checkpoints else None)
