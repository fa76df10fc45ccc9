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
from interp.training.sft_data import cross_distractors, with_indecision, write_lessons
from interp.training.trainable_model import TrainableModel

_LARGEST_FAMILY = 8


def sft_trainer(
    student: TrainableModel, lessons: Sequence[SFTExample], settings: TrainConfig, scratch: str
) -> Any:
    draw = random.Random(settings.seed)
    dialect, context = (
        ChatFormat(student.model.template),
        student.model.runtime.capabilities.context,
    )

    def example(lesson: SFTExample) -> dict[str, list[int]]:
        lesson = with_indecision(lesson) if settings.indecisive else lesson
        think = draw.random() < 0.5 if settings.think is None else settings.think
        prompt, reply = dialect.encode(lesson, think=think and bool(lesson.reasoning))
        if len(prompt) + len(reply) > context:
            raise InterpError(
                f"Item {lesson.item.id} and its reply have {len(prompt) + len(reply)} tokens, and "
                f"the model's context holds {context}. Shorten it or leave it out."
            )
        return {"input_ids": prompt + reply, "labels": [-100] * len(prompt) + reply}

    def extras() -> list[SFTExample]:
        items = [lesson.item for lesson in lessons]
        rounds = (cross_distractors(items, draw) for _ in range(settings.extra_distractors))
        return [lesson for crossed in rounds for item in crossed for lesson in write_lessons(item)]

    # The whole run is laid out as one pass, so a resumed run sees the same batches.
    schedule = islice(_epochs(lessons, extras, draw), settings.steps * settings.batch_size)
    return SFTTrainer(
        model=student.network,
        processing_class=student.model.tokenizer,
        train_dataset=Dataset.from_list([example(lesson) for lesson in schedule]),
        args=SFTConfig(
            **shared_arguments(student, settings, scratch),
            max_length=None,
            train_sampling_strategy="sequential",
            dataset_kwargs={"skip_prepare_dataset": True},
        ),
    )


def _epochs(
    lessons: Sequence[SFTExample], extras: Callable[[], list[SFTExample]], draw: random.Random
) -> Iterator[SFTExample]:
    """Lessons that offer the same tools stay together: they share a prefix, and they contrast."""
    while True:
        by_tools = defaultdict(list)
        for lesson in [*lessons, *extras()]:
            by_tools[repr(lesson.item.tools)].append(lesson)
        families = []
        for relatives in by_tools.values():
            draw.shuffle(relatives)
            size = _LARGEST_FAMILY if len(relatives) <= _LARGEST_FAMILY else 2
            families += [relatives[at : at + size] for at in range(0, len(relatives), size)]
        draw.shuffle(families)
        for family in families:
            yield from family
