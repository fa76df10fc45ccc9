"""`train`: choose the training items, run a recipe, and publish its checkpoints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from interp.errors import InterpError, import_extra
from interp.evaluation.reward import is_solvable
from interp.progress import track
from interp.storage import fingerprint
from interp.tasks import Item, load_items
from interp.training.dialect import Lesson
from interp.training.lessons import read_traces, write_lessons
from interp.training.packing import sharing_prefixes
from interp.training.result import Training
from interp.training.settings import Recipe, Settings
from interp.training.student import Student, load_student


def train(
    recipe: Recipe,
    model: str | Path,
    items: Sequence[Item] | str | Path = "simpletoolhallu",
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
    group_size: int = 8,
    temperature: float = 1.0,
    max_new_tokens: int = 256,
    turns: int = 6,
    device: str | None = None,
    dtype: str | None = None,
    overwrite: bool = False,
) -> Training:
    """Train `model` on the train split of `items`. The same call resumes a killed run.

    Args:
        recipe: "sft" imitates right replies. "grpo" is RL on the task reward of solvable items.
        out: The run folder, which gains a `checkpoint-N` every `save_every` steps and at the end.
        batch_size: Replies in a step, run in `micro_batches` parts to save memory.
        lora_rank: Train a LoRA of this rank, or continue the one that `model` is, instead of all
            weights.
        think: Whether replies begin with reasoning. By default sft teaches both and grpo thinks.
        traces: For sft, a log of a teacher's replies to imitate in place of `items`.
        extra_distractors: For sft, how often an epoch also pairs each distractor query with
            other tools.
        group_size: For grpo, the rollouts of one task, sampled at `temperature`, each of at most
            `turns` replies of `max_new_tokens`.
    """
    settings = Settings(
        recipe=recipe,
        steps=steps,
        batch_size=batch_size,
        micro_batches=micro_batches,
        learning_rate=learning_rate,
        lora_rank=lora_rank,
        think=think,
        save_every=save_every,
        seed=seed,
        extra_distractors=extra_distractors,
        group_size=group_size,
        temperature=temperature,
        max_new_tokens=max_new_tokens,
        turns=turns,
    )
    if not isinstance(model, str | Path):
        raise InterpError("Training takes a model's name or folder. Save this model first.")
    if recipe != "sft" and (traces or extra_distractors):
        raise InterpError("--traces and --extra-distractors are for sft. Leave them out.")
    import_extra("trl", "train")
    from interp.training.checkpoints import claim, read_card

    data = read_traces(traces) if traces else _choose_data(recipe, items)
    student, folder = load_student(str(model), settings, device, dtype), Path(out).expanduser()
    about = {**student.model.describe(), **student.about}
    card = {
        "model": about,
        "items": _describe(data),
        "settings": {**asdict(settings), "learning_rate": settings.rate, "dtype": dtype},
    }
    run = fingerprint({**card, "model": [about["weights_hash"], about["template"]]})
    saved = claim(folder, run, overwrite)
    if not saved or saved[-1].name != f"checkpoint-{steps}":
        _run(student, data, settings, folder, {"run": run, **card}, saved)
    curve = read_card(saved[-1])["curve"]
    result = Training(**card, curve=curve, checkpoints=list(map(str, saved)))
    result.save(folder, inputs=run)
    return result


def _choose_data(recipe: Recipe, items: Sequence[Item] | str | Path) -> list[Any]:
    """Lessons for sft, and tasks for grpo."""
    items = load_items(items) if isinstance(items, str | Path) else items
    held_out = {item.group for item in items if item.split != "train"}
    usable = [item for item in items if item.group not in held_out]
    data: list[Any]
    if recipe == "sft":
        data = [lesson for item in usable for lesson in write_lessons(item)]
    else:
        solvable = list(filter(is_solvable, usable))
        data = [item for item in solvable if item.should != "answer"] or solvable
    if not data:
        raise InterpError(
            f"None of the {len(items)} items can be used for {recipe}. It needs items with "
            '"split": "train" and an `expected` call or `answers`.'
        )
    return data


def _describe(data: Sequence[Item | Lesson]) -> dict[str, Any]:
    items = [entry.item if isinstance(entry, Lesson) else entry for entry in data]
    return {
        "conditions": dict(Counter(item.condition for item in items)),
        "groups": len({item.group for item in items}),
        "fingerprint": fingerprint([asdict(entry) for entry in data])[:16],
    }


def _run(
    student: Student,
    data: Sequence[Any],
    settings: Settings,
    folder: Path,
    card: dict[str, Any],
    saved: list[Path],
) -> None:
    from transformers import PrinterCallback

    from interp.training.checkpoints import Checkpointer, read_card
    from interp.training.grpo import grpo_trainer
    from interp.training.sft import sft_trainer

    build = sft_trainer if settings.recipe == "sft" else grpo_trainer
    left = settings.steps - (read_card(saved[-1])["step"] if saved else 0)
    with TemporaryDirectory() as scratch, track(settings.recipe, left) as advance:
        trainer = build(student, data, settings, scratch)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(Checkpointer(student, settings, folder, card, saved, advance))
        with sharing_prefixes(student.model):
            trainer.train(resume_from_checkpoint=str(saved[-1]) if saved else None)
