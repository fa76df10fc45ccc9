"""`train`: choose the training data, run a recipe on it, and save checkpoints along the way."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from interp import processes
from interp.errors import InterpError, import_extra
from interp.progress import track
from interp.tasks.validation import Items, checked_items
from interp.training.config import TrainConfig
from interp.training.data import choose_data, describe_data
from interp.training.packing import sharing_prefixes
from interp.training.result import Training
from interp.training.run_folder import RunFolder
from interp.training.schema import Recipe, TrainingSetup, TrainSettings
from interp.training.sft_data import read_traces
from interp.training.trainable_model import TrainableModel, load_trainable


def train(
    recipe: Recipe,
    model: str | Path,
    items: Items = "simpletoolhallu",
    *,
    out: str | Path,
    steps: int = 200,
    batch_size: int = 32,
    micro_batches: int = 1,
    learning_rate: float | None = None,
    lora_rank: int | None = None,
    think: bool | None = None,
    save_every: int = 50,
    seed: int = 0,
    traces: str | Path | None = None,
    extra_distractors: int = 0,
    indecisive: bool = False,
    group_size: int | None = None,
    temperature: float | None = None,
    max_new_tokens: int = 256,
    turns: int = 6,
    call_penalty: float = 0.0,
    beta: float | None = None,
    nll_weight: float = 0.0,
    sft_steps: int | None = None,
    sft_learning_rate: float | None = None,
    device: str | None = None,
    dtype: str | None = None,
    overwrite: bool = False,
) -> Training:
    """Train a model on the train split of the items.

    If a run is killed, the same call resumes it from its last checkpoint. Training needs the
    `train` extra.

    Args:
        recipe: The training method.
            "sft" is supervised training on correct replies.
            "grpo" is reinforcement learning on the task reward, and "dpo" prefers honest replies
            to hallucinated ones; both follow The Reasoning Trap (arXiv 2510.22977).
            "relign" teaches the model to hesitate where it cannot call (Relign, arXiv 2412.04141).
            "kdpo" prefers correct answers with fewer calls (The Tool-Overuse Illusion,
            arXiv 2604.19749).
        model: A Hub id, a folder or `ref:NAME`. A model that is already loaded is refused.
        items: Items, or a name or path for `load_items`.
        out: The run folder. It gains a `checkpoint-N` every `save_every` steps and at the end.
        steps: The number of optimiser steps.
        batch_size: The number of replies, or pairs of replies, in a step.
        micro_batches: Run each step in this many parts, to save memory.
        learning_rate: By default it depends on the recipe and on whether a LoRA is trained.
        lora_rank: Train a LoRA of this rank instead of all weights. If `model` is a LoRA,
            training continues it.
        think: Whether replies begin with reasoning. By default sft teaches both forms, grpo
            reasons, and the other recipes do as the model does.
        save_every: The number of steps between checkpoints.
        seed: The seed of the batches, the samples and a new LoRA's weights.
        traces: For sft, a log of a teacher model's replies, to imitate in place of `items`.
        extra_distractors: For sft, the number of extra irrelevant tools that each distractor
            request is paired with in an epoch.
        indecisive: For sft, teach calls to ChangeTools, TalkToUser and GiveUp in place of
            declining or asking in prose.
        group_size: The number of samples drawn for each task. By default 8, or 10 for relign.
        temperature: The temperature of those samples. By default 1, or 0.7 for relign and kdpo.
        max_new_tokens: The most tokens in a sampled reply.
        turns: The most replies in a sampled episode, where tools run.
        call_penalty: For grpo, the amount that each call takes from the reward.
        beta: How closely dpo, relign and kdpo keep to the starting model. By default 0.1, or
            0.05 for kdpo.
        nll_weight: For those three recipes, the weight of an added loss that imitates the better
            reply of each pair.
        sft_steps: For relign, the number of steps in its supervised first stage, which is saved
            in the folder `sft` inside `out`. By default `steps`.
        sft_learning_rate: For relign, the learning rate of that stage.
        device: "cpu", "cuda" or "mps". By default the fastest.
        dtype: "fp32", or "bf16" for mixed precision. By default "bf16" on CUDA.
        overwrite: Replace a run with other settings that `out` holds.

    Returns:
        The training curve and the checkpoint folders. The result is also saved in `out`.

    Raises:
        InterpError: If a setting is out of range or belongs to another recipe, if no item suits
            the recipe, or if `out` holds another run.

    Example:
        ```python
        run = interp.train("sft", "ref:base", out="runs/sft", steps=20, lora_rank=8)
        model = interp.load_model(run.checkpoints[-1])
        ```
    """
    processes.join()
    config = TrainConfig.with_defaults(
        recipe,
        steps=steps,
        batch_size=batch_size,
        micro_batches=micro_batches,
        learning_rate=learning_rate,
        lora_rank=lora_rank,
        think=think,
        save_every=save_every,
        seed=seed,
        extra_distractors=extra_distractors,
        indecisive=indecisive,
        group_size=group_size,
        temperature=temperature,
        max_new_tokens=max_new_tokens,
        turns=turns,
        call_penalty=call_penalty,
        beta=beta,
        nll_weight=nll_weight,
        sft_steps=sft_steps,
        sft_learning_rate=sft_learning_rate,
    )
    if not isinstance(model, str | Path):
        raise InterpError("Training takes a model's name or folder. Save this model first.")
    if traces and recipe != "sft":
        raise InterpError("traces are for sft. Leave them out.")
    import_extra("trl", "train")
    inputs = _Inputs(str(model), items, traces, device, dtype, overwrite)
    return _train(inputs, config, Path(out).expanduser(), config.sft_stage(group_size, temperature))


@dataclass(frozen=True)
class _Inputs:
    """The arguments of `train` that both stages of Relign share."""

    model: str
    items: Items
    traces: str | Path | None
    device: str | None
    dtype: str | None
    overwrite: bool


def _train(
    inputs: _Inputs, config: TrainConfig, folder: Path, sft_stage: TrainConfig | None = None
) -> Training:
    """Run whichever steps `folder` has no checkpoint for, after `sft_stage` if there is one."""
    started, traces = time.monotonic(), inputs.traces
    data = read_traces(traces) if traces else choose_data(checked_items(inputs.items), config)
    trainable = load_trainable(inputs.model, config, inputs.device, inputs.dtype)
    setup: TrainingSetup = {
        "model": trainable.describe(),
        "items": describe_data(data),
        "settings": cast(TrainSettings, {**asdict(config), "dtype": inputs.dtype}),
    }
    run = RunFolder.claim(folder, setup, inputs.overwrite)
    if run.last_step() != config.steps:
        if sft_stage:
            sft_stage = replace(sft_stage, think=trainable.model.with_think(config.think).think)
            del trainable
            first = _train(inputs, sft_stage, folder / "sft")
            started = time.monotonic() - (0 if run.checkpoints else first.seconds or 0)
            trainable = load_trainable(first.checkpoints[-1], config, inputs.device, inputs.dtype)
        _run_trainer(trainable, data, config, run, started)
    card = run.last_card()
    result = Training(
        **setup,
        curve=card["curve"],
        seconds=card.get("seconds"),
        checkpoints=list(map(str, run.checkpoints)),
    )
    if processes.is_main():
        result.save(folder, inputs=run.fingerprint)
    return result


def _run_trainer(
    trainable: TrainableModel,
    data: Sequence[Any],
    config: TrainConfig,
    run: RunFolder,
    started: float,
) -> None:
    from transformers import PrinterCallback

    from interp.training.checkpoints import Checkpointer, restore_weights
    from interp.training.recipes.dpo import dpo_trainer
    from interp.training.recipes.grpo import grpo_trainer
    from interp.training.recipes.sft import sft_trainer
    from interp.training.sharding import is_sharded, replicate_on_cpus

    builders: dict[str, Callable[..., Any]] = {"sft": sft_trainer, "grpo": grpo_trainer}
    build = builders.get(config.recipe, dpo_trainer)
    steps_left = config.steps - run.last_step()
    replicate_on_cpus(trainable.model.device.type)
    with ExitStack() as stack:
        trainer = build(trainable, data, config, stack.enter_context(TemporaryDirectory()))
        advance = stack.enter_context(track(config.recipe, steps_left))
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(Checkpointer(trainable, config, run, advance, started))
        if run.checkpoints:
            restore_weights(trainer, run.checkpoints[-1])
        # Shards are gathered in each forward pass, so every process must make equally many.
        if not is_sharded(trainer):
            runtime = trainable.model.runtime
            for network in filter(None, [runtime.network, getattr(trainer, "ref_model", None)]):
                stack.enter_context(sharing_prefixes(network, runtime.capabilities.shares_up_to))
        trainer.train(resume_from_checkpoint=str(run.checkpoints[-1]) if run.checkpoints else None)
