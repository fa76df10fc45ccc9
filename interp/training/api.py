"""`train`: choose the training items, run a recipe, and publish its checkpoints."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from interp import processes
from interp.errors import InterpError, import_extra
from interp.progress import track
from interp.storage import fingerprint
from interp.tasks.validation import Items, checked_items
from interp.training.config import Recipe, TrainConfig
from interp.training.data import choose_data, describe_data
from interp.training.packing import sharing_prefixes
from interp.training.result import Training
from interp.training.sft_data import read_traces
from interp.training.trainable_model import TrainableModel, load_student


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
    """Train `model` on the train split of `items`. The same call resumes a killed run.

    Args:
        recipe: "sft" imitates right replies, and "grpo" is RL on the task reward. "dpo", "relign"
            and "kdpo" are the remedies of the three papers.
        out: The run folder, which gains a `checkpoint-N` every `save_every` steps and at the end.
        batch_size: Replies or pairs in a step, run in `micro_batches` parts to save memory.
        lora_rank: Train a LoRA of this rank, or continue the one that `model` is, instead of all
            weights.
        think: Whether replies begin with reasoning. By default sft teaches both, grpo thinks, and
            the others do as the model does.
        traces: For sft, a log of a teacher's replies to imitate in place of `items`.
        extra_distractors: For sft, how often an epoch also pairs each distractor query with
            other tools.
        indecisive: For sft, teach ChangeTools, TalkToUser and GiveUp in place of prose.
        group_size: The samples of one task, at `temperature`, each of at most `turns` replies of
            `max_new_tokens`.
        call_penalty: For grpo, what each call takes from the reward.
        beta: How closely the preference recipes keep to the model that they begin from.
        nll_weight: For those recipes, how much the better reply of a pair is also imitated.
        sft_steps: For relign, the length of its first stage, which goes to `out`/sft.
    """
    given = {
        k: v for k, v in locals().items() if k in TrainConfig.__annotations__ and k != "recipe"
    }
    processes.join()
    settings = TrainConfig.with_defaults(recipe, **given)
    if not isinstance(model, str | Path):
        raise InterpError("Training takes a model's name or folder. Save this model first.")
    if traces and recipe != "sft":
        raise InterpError("traces are for sft. Leave them out.")
    import_extra("trl", "train")
    from interp.training.checkpoints import claim, read_card

    started, folder = time.monotonic(), Path(out).expanduser()
    data = read_traces(traces) if traces else choose_data(checked_items(items), settings)
    student = load_student(str(model), settings, device, dtype)
    about = {**student.model.describe(), **student.about}
    card = {
        "model": about,
        "items": describe_data(data),
        "settings": {**asdict(settings), "dtype": dtype},
    }
    run = fingerprint({**card, "model": [about["weights_hash"], about["template"]]})
    saved = claim(folder, run, overwrite)
    if not saved or saved[-1].name != f"checkpoint-{steps}":
        if settings.sft_steps:
            thinks = student.model.with_think(think).think
            del student
            stage = {**given, "steps": settings.sft_steps, "learning_rate": sft_learning_rate}
            stage |= {"indecisive": True, "beta": None, "sft_steps": 0, "sft_learning_rate": None}
            stage |= {"think": thinks, "nll_weight": 0.0}
            place: dict[str, Any] = {"device": device, "dtype": dtype, "overwrite": overwrite}
            first = train("sft", model, items, out=folder / "sft", **stage, **place)
            started = time.monotonic() - (0 if saved else first.seconds or 0)
            student = load_student(first.checkpoints[-1], settings, device, dtype)
        _run(student, data, settings, folder, {"run": run, **card}, saved, started)
    last = read_card(saved[-1])
    result = Training(
        **card, curve=last["curve"], seconds=last.get("seconds"), checkpoints=list(map(str, saved))
    )
    if processes.is_main():
        result.save(folder, inputs=run)
    return result


def _run(
    student: TrainableModel,
    data: Sequence[Any],
    settings: TrainConfig,
    folder: Path,
    card: dict[str, Any],
    saved: list[Path],
    started: float,
) -> None:
    from transformers import PrinterCallback

    from interp.training.checkpoints import Checkpointer, read_card, restore_weights
    from interp.training.recipes.dpo import dpo_trainer
    from interp.training.recipes.grpo import grpo_trainer
    from interp.training.recipes.sft import sft_trainer
    from interp.training.sharding import is_sharded, replicate_on_cpus

    builders: dict[str, Callable[..., Any]] = {"sft": sft_trainer, "grpo": grpo_trainer}
    build = builders.get(settings.recipe, dpo_trainer)
    left = settings.steps - (read_card(saved[-1])["step"] if saved else 0)
    replicate_on_cpus(student.model.device.type)
    with ExitStack() as stack:
        trainer = build(student, data, settings, stack.enter_context(TemporaryDirectory()))
        advance = stack.enter_context(track(settings.recipe, left))
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(Checkpointer(student, settings, folder, card, saved, advance, started))
        if saved:
            restore_weights(trainer, saved[-1])
        # Shards are gathered in each forward pass, so every process must make equally many.
        if not is_sharded(trainer):
            runtime = student.model.runtime
            for network in filter(None, [runtime.network, getattr(trainer, "ref_model", None)]):
                stack.enter_context(sharing_prefixes(network, runtime.capabilities.shares_up_to))
        trainer.train(resume_from_checkpoint=str(saved[-1]) if saved else None)
