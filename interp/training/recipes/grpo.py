"""Reinforcement learning with GRPO, which rewards the outcome of solvable tasks.

The model reasons and then acts, as in The Reasoning Trap (arXiv 2510.22977). The optional penalty
on calls is the balanced reward of The Tool-Overuse Illusion (arXiv 2604.19749).
"""

import copy
import random
import warnings
from collections.abc import Sequence
from typing import Any

from datasets import Dataset
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer

from interp import processes
from interp.engine import load_model
from interp.tasks import Item
from interp.training.arguments import shared_arguments
from interp.training.config import TrainConfig
from interp.training.rollouts import roll_out
from interp.training.sharding import copy_weights, will_shard
from interp.training.trainable_model import TrainableModel

_ROUNDING = 1e-3


class _Trainer(GRPOTrainer):
    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Skip rows without advantage. With no KL term, they add nothing to the gradient."""
        # Equal rewards leave a rounding error, which Adam would scale up to a whole step.
        keep = inputs["advantages"].abs() > _ROUNDING
        inputs = {**inputs, "advantages": inputs["advantages"] * keep}
        keep[0] |= ~keep.any()
        rows = {k: v[keep] if isinstance(v, Tensor) and v.ndim else v for k, v in inputs.items()}
        return super().compute_loss(model, rows, *args, **kwargs)


def grpo_trainer(
    trainable: TrainableModel, tasks: Sequence[Item], config: TrainConfig, scratch: str
) -> Any:
    model, replica = trainable.model, None
    if will_shard():
        # Replies end at different times, and a sharded model must keep in step with the others.
        replica = copy.deepcopy(trainable.network)
        model = load_model(replica, model.tokenizer, cache=False)
    model = model.with_think(config.think is not False)
    draw, count = random.Random(config.seed), config.batch_size // config.group_size
    schedule: list[int] = []
    while len(schedule) < config.steps * count:
        schedule += draw.sample(range(len(tasks)), len(tasks))

    # TRL has one tool list for all rows, so it passes task numbers and the engine does the rest.
    def sample(prompts: list[str], trainer: Any) -> dict[str, Any]:
        items = [tasks[int(number)] for number in prompts]
        if replica is not None:
            copy_weights(trainable.network, replica)
        first = trainer.state.global_step * config.batch_size + processes.rank() * len(items)
        rollouts = roll_out(model, items, config, first)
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
        return _Trainer(
            model=trainable.network,
            processing_class=model.tokenizer,
            train_dataset=Dataset.from_dict({"prompt": list(map(str, schedule))}),
            reward_funcs=[task_reward, calls],
            rollout_func=sample,
            args=GRPOConfig(
                **shared_arguments(trainable, config, scratch),
                lr_scheduler_type="constant_with_warmup",
                num_generations=config.group_size,
                temperature=config.temperature,
                max_completion_length=config.max_new_tokens,
                shuffle_dataset=False,
                reward_weights=[1.0, -config.call_penalty],
                # Scaled by its group's spread, any penalty would weigh as much as a right answer.
                scale_rewards="none" if config.call_penalty else "group",
                beta=0.0,
                loss_type="dapo",
            ),
        )
