"""`train`, which checks its arguments and starts or resumes a run."""

from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Literal

from interp import processes
from interp.errors import InterpError, check_choices, import_extra
from interp.tasks.validation import Items
from interp.training.config import LEFT_OUT, TrainConfig
from interp.training.result import Training
from interp.training.rewards import RewardFunction, as_reward
from interp.training.run import RunInputs, run_training
from interp.training.schema import DirectionEdit, Recipe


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
    nll_weight: float = LEFT_OUT,
    sft_steps: int | None = None,
    sft_learning_rate: float | None = None,
    reward: str | RewardFunction = "outcome",
    kl_weight: float = 0.0,
    direction: DirectionEdit | None = None,
    direction_layer: int | None = None,
    direction_strength: float = 1.0,
    balance_pairs: bool | None = None,
    check_size: int | None = None,
    on_collapse: Literal["stop", "warn"] | None = None,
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
            reasons under the outcome reward, and otherwise the model does as it usually does.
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
            reply of each pair. If it is left out, it is 4 for dpo and relign, and 0 for kdpo.
            Give 0 for plain DPO.
        sft_steps: For relign, the number of steps in its supervised first stage, which is saved
            in the folder `sft` inside `out`. By default `steps`.
        sft_learning_rate: For relign, the learning rate of that stage.
        reward: For grpo, what is optimised. "outcome" pays for solving tasks. "joint" also pays
            for declining or asking where that is right, and charges for a hallucination. Your own
            reward is a function of (item, text of the reply) that returns a number, or its name
            as "FILE.py:FUNCTION".
        kl_weight: For grpo, the weight of a loss on the KL divergence from the starting model.
        direction: "add" adds the direction of calling to the residual stream during training, and
            "project" removes it. The checkpoints are ordinary weights without that edit.
        direction_layer: The layer whose output has the direction, which the checks also use as
            their probe. By default it is at two thirds of the model's depth.
        direction_strength: The multiple of the direction that is added, or the share of it that
            is projected out.
        balance_pairs: For relign, whether at least half of the pairs prefer a call, which is the
            default. False gives the pairs of the paper.
        check_size: The number of twins on which each checkpoint is checked, or 0 for no checks.
            By default it is 32, but 0 for a sharded run of another recipe than grpo.
        on_collapse: Whether to "stop" or only to "warn" when a checkpoint always calls, never
            calls, or does not end its replies. By default a run stops if it has an NLL term or
            another reward than "outcome".
        device: "cpu", "cuda" or "mps". By default the fastest.
        dtype: "fp32", or "bf16" for mixed precision. By default "bf16" on CUDA.
        overwrite: Replace a run with other settings that `out` holds.

    Returns:
        The training curve, the checkpoint folders and their checks. If the model collapsed,
        `collapse` says how. The result is also saved in `out`.

    Raises:
        InterpError: If a setting is out of range or belongs to another recipe, if no item suits
            the recipe, or if `out` holds another run.

    Example:
        ```python
        run = interp.train("sft", "ref:base", out="runs/sft", steps=20, lora_rank=8)
        model = interp.load_model(run.checkpoints[-1])
        joint = interp.train("grpo", "ref:base", out="runs/joint", steps=20, reward="joint")
        print(joint.checks[-1]["discrimination"], joint.checks[-1]["bias"])
        ```
    """
    processes.join()
    objective = as_reward(reward)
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
        reward=objective.name,
        kl_weight=kl_weight,
        direction=direction,
        direction_layer=direction_layer,
        direction_strength=direction_strength,
        balance_pairs=balance_pairs,
    )
    if not isinstance(model, str | Path):
        raise InterpError("Training takes a model's name or folder. Save this model first.")
    if traces and recipe != "sft":
        raise InterpError("traces are for sft. Leave them out.")
    check_choices("on_collapse", filter(None, [on_collapse]), ("stop", "warn"))
    if check_size is not None and not (isinstance(check_size, Integral) and check_size >= 0):
        raise InterpError(f"check_size is {check_size}. Use a whole number, 0 or more.")
    import_extra("trl", "train")
    inputs = RunInputs(
        str(model), items, traces, objective, check_size, on_collapse, device, dtype, overwrite
    )
    plain = replace(
        config,
        nll_weight=0.0 if nll_weight is LEFT_OUT else nll_weight,
        balance_pairs=balance_pairs or False,
    )
    sft_stage = config.sft_stage(group_size, temperature)
    return run_training(inputs, config, Path(out).expanduser(), sft_stage, plain)
