"""Checkpoint folders as TRL, the `transformers` trainer and verl leave them."""

import re
import shlex
from pathlib import Path

from interp.errors import InterpError

_STEP = re.compile(r"(?:checkpoint-|global_steps?_)(\d+)")
_INSIDE_A_STEP = ("", "actor/huggingface", "huggingface", "actor", "actor/lora_adapter")


def step_number(folder: Path) -> int | None:
    match = _STEP.fullmatch(folder.name)
    return int(match[1]) if match else None


def is_model(folder: Path) -> bool:
    return (folder / "config.json").exists() or (folder / "adapter_config.json").exists()


def model_in(folder: Path) -> Path | None:
    """The folder within a checkpoint that holds its model, or None if there is none.

    A checkpoint that is still in a trainer's shards is refused, with the command that merges them.
    """
    models = [path for inner in _INSIDE_A_STEP if is_model(path := folder / inner)]
    if whole := next((path for path in models if any(path.glob("*.safetensors"))), None):
        return whole
    if merge := _merge_command(folder.parent if folder.name == "huggingface" else folder):
        raise InterpError(
            f"{folder} holds a trainer's shards. They are pickles, which are never opened. If you "
            f"trust them, merge them in the environment that trained them:\n{merge}"
        )
    return models[0] if models else None


def steps_in(run: Path) -> dict[int, Path]:
    """A training run's checkpoint folders by step, in numeric order."""
    numbered = [(step_number(folder), folder) for folder in run.iterdir() if folder.is_dir()]
    return dict(sorted((step, folder) for step, folder in numbered if step is not None))


def _merge_command(folder: Path) -> str | None:
    for parent in (folder / "actor", folder):
        for pattern, backend in (("model_world_size_*.pt", "fsdp"), ("dist_ckpt", "megatron")):
            if any(parent.glob(pattern)):
                merge = ["python", "-m", "verl.model_merger", "merge", "--backend", backend]
                places = ["--local_dir", str(parent), "--target_dir", str(parent / "huggingface")]
                return shlex.join(merge + places)
    if any(folder.glob("global_step*/*_optim_states.pt")):
        script = [str(folder / "zero_to_fp32.py"), str(folder), str(folder), "--safe_serialization"]
        return shlex.join(["python", *script])
    if shards := [*folder.glob("pytorch_model_fsdp*/*.distcp"), *folder.glob("*.distcp")]:
        command = shlex.join(["accelerate", "merge-weights", str(shards[0].parent), str(folder)])
        return f"{command}\nIf it has no config.json or tokenizer, copy in those of its base model."
    return None
