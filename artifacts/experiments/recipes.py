"""What the experiments share: training runs whose curves are kept, and learning-rate trials."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

import interp
from interp import Item
from interp.engine.hardware.kernels import suits_kernels
from interp.steering.fault_types import is_right
from interp.training import Training

RUNS, KEPT = Path("runs/experiments"), Path("artifacts/training")
DTYPE = "bf16" if suits_kernels(torch.empty(0, dtype=torch.bfloat16)) else None
"""Where a processor lacks bf16, it is far slower than the default. Each result names its own."""
FAST: dict[str, Any] = {"dtype": DTYPE, "max_new_tokens": 128}

_UNCHECKED = {"check_size": 0}
"""The minutes that these experiments report are those of training alone."""
_TRIAL = {"steps": 3, "batch_size": 4}
_TRIAL_TOOLS = 4


def benchmark_items(tools: Mapping[str, int], offer: int | None = None) -> list[Item]:
    """The items of so many tools from each split."""
    return [
        item
        for split, count in tools.items()
        for item in interp.load_items("simpletoolhallu", split=split, tools=count, offer=offer)
    ]


def train(name: str, recipe: Any, model: str, items: Sequence[Item], **options: Any) -> Training:
    options = FAST | _UNCHECKED | options
    run = interp.train(recipe, model, items, out=RUNS / name, overwrite=True, **options)
    run.save(KEPT / name, overwrite=True)
    return run


def best_rate(
    name: str,
    rates: Sequence[float],
    recipe: Any,
    model: str,
    items: Sequence[Item],
    **options: Any,
) -> float:
    """The rate with the most right validation replies after a short trial, and then least loss."""
    record = RUNS / f"{name}-trials.json"
    tried = json.loads(record.read_text()) if record.exists() else {}
    for rate in rates:
        if str(rate) not in tried:
            tried[str(rate)] = _trial(recipe, model, items, **options | {"learning_rate": rate})
            record.write_text(json.dumps(tried, indent=1) + "\n")
    shutil.copy(record, KEPT)
    return max(rates, key=lambda rate: (tried[str(rate)]["right"], -tried[str(rate)]["loss"]))


def _trial(recipe: Any, model: str, items: Sequence[Item], **options: Any) -> dict[str, float]:
    usable = [i for i in items if i.split == "validation" and i.should in ("call", "decline")]
    tools = list(dict.fromkeys(item.group for item in usable))[:_TRIAL_TOOLS]
    validation, folder = [item for item in usable if item.group in tools], RUNS / "trial"
    options |= FAST | _UNCHECKED | _TRIAL
    trial = interp.train(recipe, model, items, out=folder, overwrite=True, **options)
    asking = FAST | {"indecisive": trial.settings["indecisive"]}
    (run,) = interp.evaluate(folder, validation, **asking).runs
    shutil.rmtree(folder)
    return {"right": fmean(map(is_right, run.trials)), "loss": trial.curve[-1]["loss"]}
