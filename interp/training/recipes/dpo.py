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
        """Its rows are the numbers of pairs that are tokens already."""
        return dataset


def dpo_trainer(
    student: TrainableModel, items: Sequence[Item], settings: TrainConfig, scratch: str
) -> Any:
    # The samples are of the untrained weights, so a resumed run, or one at another rate, has them.
    model = replace(student.model.with_think(settings.think), cache=Cache(cache_folder()))
    pairs = find_preferences(model, items, settings)
    draw, schedule = random.Random(settings.seed), list(range(len(pairs)))
    while len(schedule) < settings.steps * settings.batch_size:
        schedule += draw.sample(range(len(pairs)), len(pairs))

    def collate(rows: Sequence[dict[str, int]]) -> dict[str, Tensor]:
        batch = [pairs[row["pair"]] for row in rows]
        sides = [pair.chosen for pair in batch] + [pair.rejected for pair in batch]
        columns = {
            "input_ids": [own.prompt + own.completion for own in sides],
            "attention_mask": [[1] * len(own.prompt + own.completion) for own in sides],
            "completion_mask": [[0] * len(own.prompt) + own.sampled for own in sides],
        }
        return {
            name: pad_sequence(list(map(torch.tensor, column)), batch_first=True)
            for name, column in columns.items()
        }

    return _Trainer(
        model=student.network,
        # For a LoRA, TRL keeps a copy of the adapter alone.
        ref_model=None if settings.lora_rank else copy.deepcopy(student.network).eval(),
        processing_class=model.tokenizer,
        train_dataset=Dataset.from_dict({"pair": schedule}),
        data_collator=collate,
        args=DPOConfig(
            **shared_arguments(student, settings, scratch),
            beta=settings.beta,
            loss_type=["sigmoid", "sft"],
            loss_weights=[1.0, settings.nll_weight],
            max_length=None,
            train_sampling_strategy="sequential",
            remove_unused_columns=False,
        ),
    )
