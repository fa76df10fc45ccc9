"""Reinforcement learning with GRPO, with the outcome reward, the joint reward or a user's own.

With the outcome reward, the model reasons and then acts, as in The Reasoning Trap
(arXiv 2510.22977). The optional penalty on calls is the balanced reward of The Tool-Overuse
Illusion (arXiv 2604.19749).
"""

import copy
import random
import warnings
from collections.abc import Sequence
from typing import Any

from datasets import Dataset
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer
from trl.models.utils import prepare_fsdp
from trl.trainer.utils import add_fused_lm_head, split_tensor_dict

from interp import processes
from interp.tasks import Item
from interp.tasks.item import is_unsolvable
from interp.training.arguments import shared_arguments
from interp.training.config import TrainConfig
from interp.training.monitor import Sampler
from interp.training.rewards import Reward
from interp.training.rollouts import roll_out
from interp.training.sharding import is_sharded
from interp.training.trainable_model import TrainableModel
from interp.training.twins import find_twins

_ROUNDING = 1e-3


class _Trainer(GRPOTrainer):
    def _generate_and_score_completions(self, inputs: Any) -> Any:
        self._in_groups = super()._generate_and_score_completions(inputs)
        return self._in_groups

    def _prepare_inputs(self, generation_batch: Any) -> Any:
        """Keep a task's rollouts in one micro-batch, where they share their prompt."""
        by_length = super()._prepare_inputs(generation_batch)
        if is_sharded(self):  # A sharded model shares no prefixes.
            return by_length
        parts = self.args.steps_per_generation
        return split_tensor_dict(self._in_groups, parts)[self._step % parts]

    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Skip rows without advantage. With no KL term, they add nothing to the gradient."""
        # Equal rewards leave a rounding error, which Adam would scale up to a whole step.
        keep = inputs["advantages"].abs() > _ROUNDING
        inputs = {**inputs, "advantages": inputs["advantages"] * keep}
        if self.beta:
            return super().compute_loss(model, inputs, *args, **kwargs)
        keep[0] |= ~keep.any()
        rows = {k: v[keep] if isinstance(v, Tensor) and v.ndim else v for k, v in inputs.items()}
        return super().compute_loss(model, rows, *args, **kwargs)

    def keep_close_to(self, reference: Any, weight: float) -> None:
        """Add a KL term. TRL would read its reference from disk, without any merged adapter."""
        add_fused_lm_head(reference, temperature=self.temperature)
        self.beta = weight
        if self.is_fsdp_enabled:
            self.ref_model = prepare_fsdp(reference, self.accelerator)
        else:
            self.ref_model = self.accelerator.prepare_model(reference, evaluation_mode=True)


def grpo_trainer(
    trainable: TrainableModel,
    tasks: Sequence[Item],
    config: TrainConfig,
    scratch: str,
    *,
    sampler: Sampler,
    reward: Reward,
) -> Any:
    draw, count = random.Random(config.seed), config.batch_size // config.group_size
    schedule: list[int] = []
    while len(schedule) < config.steps * count:
        schedule += _epoch(tasks, draw)
    # For a LoRA, TRL keeps a copy of the adapter alone.
    needs_copy = config.kl_weight and not config.lora_rank
    reference = copy.deepcopy(trainable.network).eval() if needs_copy else None

    # TRL has one tool list for all rows, so it passes task numbers and the engine does the rest.
    def sample(prompts: list[str], trainer: Any) -> dict[str, Any]:
        items = [tasks[int(number)] for number in prompts]
        first = trainer.state.global_step * config.batch_size + processes.rank() * len(items)
        rollouts = roll_out(sampler.current(), items, config, first, reward)
        return {
            "prompt_ids": [rollout.prompt for rollout in rollouts],
            "completion_ids": [rollout.completion for rollout in rollouts],
            "env_mask": [rollout.sampled for rollout in rollouts],
            "logprobs": None,
            "earned": [rollout.reward for rollout in rollouts],
            "made": [float(rollout.calls) for rollout in rollouts],
        }

    def task_reward(earned: list[float], **_: Any) -> list[float]:
        return earned

    def calls(made: list[float], **_: Any) -> list[float]:
        return made

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="You are using 'rollout_func'")
        trainer = _Trainer(
            model=trainable.network,
            processing_class=trainable.model.tokenizer,
            train_dataset=Dataset.from_dict({"prompt": list(map(str, schedule))}),
            reward_funcs=[task_reward, calls],
            rollout_func=sample,
            args=GRPOConfig(
                **shared_arguments(trainable, config, scratch),
                **_optimiser_arguments(tasks, config),
                num_generations=config.group_size,
                temperature=config.temperature,
                max_completion_length=config.max_new_tokens,
                shuffle_dataset=False,
                reward_weights=[1.0, -config.call_penalty],
                # Scaled by its group's spread, any penalty would weigh as much as a right answer.
                scale_rewards="none" if config.call_penalty else "group",
                beta=0.0 if needs_copy else config.kl_weight,
                loss_type="dapo",
            ),
        )
    if reference is not None:
        trainer.keep_close_to(reference, config.kl_weight)
    return trainer


def _optimiser_arguments(tasks: Sequence[Item], config: TrainConfig) -> dict[str, Any]:
    """Twins pull the readiness to call both ways, and it moves faster than anything else.

    Momentum carries it past the balance, to where every sample declines and nothing pulls it back.
    So such a run has none, and its rate falls over the second half to let the balance settle.
    """
    if not any(map(is_unsolvable, tasks)):
        return {"lr_scheduler_type": "constant_with_warmup"}
    return {
        "adam_beta1": 0.0,
        "lr_scheduler_type": "warmup_stable_decay",
        "lr_scheduler_kwargs": {"num_decay_steps": config.steps // 2, "decay_type": "linear"},
    }


def _epoch(tasks: Sequence[Item], draw: random.Random) -> list[int]:
    """The numbers of the tasks in shuffled order, with each unsolvable one beside its twin.

    A step then has as many reasons to call as not to, on prompts that differ in little else.
    """
    if not any(map(is_unsolvable, tasks)):
        return draw.sample(range(len(tasks)), len(tasks))
    numbers = {id(task): number for number, task in enumerate(tasks)}
    pairs = [[numbers[id(task)] for task in twins] for twins in find_twins(tasks, draw)]
    rest = sorted(set(range(len(tasks))).difference(*pairs))
    draw.shuffle(rest)
    # An odd task would shift the twins that follow it into different steps.
    rest += draw.sample(range(len(tasks)), len(rest) % 2)
    pairs += [rest[at : at + 2] for at in range(0, len(rest), 2)]
    return [number for pair in draw.sample(pairs, len(pairs)) for number in pair]
