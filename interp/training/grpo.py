"""Think-then-act RL with an outcome reward on solvable tasks."""

import random
import warnings
from collections.abc import Sequence
from typing import Any

from datasets import Dataset
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer

from interp.tasks import Item
from interp.training.arguments import shared_arguments
from interp.training.rollouts import roll_out
from interp.training.settings import Settings
from interp.training.student import Student


class _Trainer(GRPOTrainer):
    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Skip rows without advantage. With no KL term, they add nothing to the gradient."""
        keep = inputs["advantages"] != 0
        keep[0] |= ~keep.any()
        kept = {k: v[keep] if isinstance(v, Tensor) and v.ndim else v for k, v in inputs.items()}
        return super().compute_loss(model, kept, *args, **kwargs)


def grpo_trainer(student: Student, tasks: Sequence[Item], settings: Settings, scratch: str) -> Any:
    model = student.model.with_think(settings.think is not False)
    draw, count = random.Random(settings.seed), settings.batch_size // settings.group_size
    schedule: list[int] = []
    while len(schedule) < settings.steps * count:
        schedule += draw.sample(range(len(tasks)), len(tasks))

    # TRL has one tool list for all rows, so it passes task numbers and the engine does the rest.
    def sample(prompts: list[str], trainer: Any) -> dict[str, Any]:
        items = [tasks[int(number)] for number in prompts]
        rollouts = roll_out(model, items, settings, trainer.state.global_step)
        return {
            "prompt_ids": [rollout.prompt for rollout in rollouts],
            "completion_ids": [rollout.completion for rollout in rollouts],
            "env_mask": [rollout.sampled for rollout in rollouts],
            "logprobs": None,
            "earned": [rollout.reward for rollout in rollouts],
        }

    def task_reward(earned: list[float], **_: Any) -> list[float]:
        return earned

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="You are using 'rollout_func'")
        return _Trainer(
            model=student.network,
            processing_class=model.tokenizer,
            train_dataset=Dataset.from_dict({"prompt": list(map(str, schedule))}),
            reward_funcs=task_reward,
            rollout_func=sample,
            args=GRPOConfig(
                **shared_arguments(student, settings, scratch),
                lr_scheduler_type="constant_with_warmup",
                num_generations=settings.group_size,
                temperature=settings.temperature,
                max_completion_length=settings.max_new_tokens,
                shuffle_dataset=False,
                beta=0.0,
                loss_type="dapo",
            ),
        )
