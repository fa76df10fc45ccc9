"""Supervised training: calling, declining, asking and answering, with and without reasoning."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from interp.errors import InterpError
from interp.training.arguments import shared_arguments
from interp.training.chat_format import ChatFormat, SFTExample
from interp.training.config import TrainConfig
from interp.training.sft_data import cross_distractors, with_indecision, write_examples
from interp.training.trainable_model import TrainableModel

_LARGEST_FAMILY = 8


def sft_trainer(
    trainable: TrainableModel, examples: Sequence[SFTExample], config: TrainConfig, scratch: str
) -> Any:
    draw = random.Random(config.seed)
    chat_format = ChatFormat(trainable.model.template)
    context = trainable.model.runtime.capabilities.context

    def encode(example: SFTExample) -> dict[str, list[int]]:
        example = with_indecision(example) if config.indecisive else example
        think = draw.random() < 0.5 if config.think is None else config.think
        prompt, reply = chat_format.encode(example, think=think and bool(example.reasoning))
        if len(prompt) + len(reply) > context:
            raise InterpError(
                f"Item {example.item.id} and its reply have {len(prompt) + len(reply)} tokens, and "
                f"the model's context holds {context}. Shorten it or leave it out."
            )
        return {"input_ids": prompt + reply, "labels": [-100] * len(prompt) + reply}

    def extras() -> list[SFTExample]:
        items = [example.item for example in examples]
        rounds = (cross_distractors(items, draw) for _ in range(config.extra_distractors))
        return [
            example for crossed in rounds for item in crossed for example in write_examples(item)
        ]

    # The whole run is laid out as one pass, so a resumed run sees the same batches.
    schedule = islice(_epochs(examples, extras, draw), config.steps * config.batch_size)
    return SFTTrainer(
        model=trainable.network,
        processing_class=trainable.model.tokenizer,
        train_dataset=Dataset.from_list([encode(example) for example in schedule]),
        args=SFTConfig(
            **shared_arguments(trainable, config, scratch),
            max_length=None,
            train_sampling_strategy="sequential",
            dataset_kwargs={"skip_prepare_dataset": True},
        ),
    )


def _epochs(
    examples: Sequence[SFTExample], extras: Callable[[], list[SFTExample]], draw: random.Random
) -> Iterator[SFTExample]:
    """The examples in shuffled order, epoch after epoch without end.

    Examples that offer the same tools stay together. They then share a prefix, and a batch shows
    both when to call those tools and when not to.
    """
    while True:
        by_tools = defaultdict(list)
        for example in [*examples, *extras()]:
            by_tools[repr(example.item.tools)].append(example)
        families = []
        for relatives in by_tools.values():
            draw.shuffle(relatives)
            size = _LARGEST_FAMILY if len(relatives) <= _LARGEST_FAMILY else 2
            families += [relatives[at : at + size] for at in range(0, len(relatives), size)]
        draw.shuffle(families)
        for family in families:
            yield from family
