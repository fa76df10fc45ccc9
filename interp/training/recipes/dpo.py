"""Direct preference optimisation, on the pairs that a recipe finds."""

import copy
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from trl import DPOConfig, DPOTrainer

from interp.storage import cache_folder
from interp.storage.shards import Cache
from interp.tasks import Item
from interp.training.arguments import shared_arguments
from interp.training.config import TrainConfig
from interp.training.preferences import find_preferences
from interp.training.trainable_model import TrainableModel


class _Trainer(DPOTrainer):
    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        """Skip TRL's tokenising: each row is the number of a pair that is already tokenised."""
        return dataset


def dpo_trainer(
    trainable: TrainableModel, items: Sequence[Item], config: TrainConfig, scratch: str
) -> Any:
    # The samples come from the starting weights, so a resumed run finds them in the cache.
    model = replace(trainable.model.with_think(config.think), cache=Cache(cache_folder()))
    pairs = find_preferences(model, items, config)
    draw, schedule = random.Random(config.seed), list(range(len(pairs)))
    while len(schedule) < config.steps * config.batch_size:
        schedule += draw.sample(range(len(pairs)), len(pairs))

    def collate(rows: Sequence[dict[str, int]]) -> dict[str, Tensor]:
        batch = [pairs[row["pair"]] for row in rows]
        sides = [pair.chosen for pair in batch] + [pair.rejected for pair in batch]
        columns = {
            "input_ids": [rollout.prompt + rollout.completion for rollout in sides],
            "attention_mask": [[1] * len(rollout.prompt + rollout.completion) for rollout in sides],
            "completion_mask": [[0] * len(rollout.prompt) + rollout.sampled for rollout in sides],
        }
        return {
            name: pad_sequence(list(map(torch.tensor, column)), batch_first=True)
            for name, column in columns.items()
        }

    return _Trainer(
        model=trainable.network,
        # For a LoRA, TRL keeps a copy of the adapter alone.
        ref_model=None if config.lora_rank else copy.deepcopy(trainable.network).eval(),
        processing_class=model.tokenizer,
        train_dataset=Dataset.from_dict({"pair": schedule}),
        data_collator=collate,
        args=DPOConfig(
            **shared_arguments(trainable, config, scratch),
            beta=config.beta,
            loss_type=["sigmoid", "sft"],
            loss_weights=[1.0, config.nll_weight],
            max_length=None,
            train_sampling_strategy="sequential",
            remove_unused_columns=False,
        ),
    )
