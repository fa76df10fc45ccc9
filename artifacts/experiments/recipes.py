"""What the experiments share: training runs whose curves are kept, and learning-rate trials."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

import interp
from interp import Item
from interp.engine.kernels import suits_kernels
from interp.steering.concerns import is_right
from interp.training import Training

RUNS, KEPT = Path("runs/experiments"), Path("artifacts/training")
DTYPE = "bf16" if suits_kernels(torch.empty(0, dtype=torch.bfloat16)) else None
"""Where a processor lacks bf16, it is far slower than the default. Each result names its own."""
FAST: dict[str, Any] = {"dtype": DTYPE, "max_new_tokens": 128}

_TRIAL = {"steps": 3, "batch_size": 4}
_TRIAL_TOOLS = 4


def train(name: str, recipe: Any, model: str, items: Sequence[Item], **options: Any) -> Training:
    run = interp.train(recipe, model, items, out=RUNS / name, overwrite=True, **FAST | options)
    run.save(KEPT / name, overwrite=True)
    return run


def try_rates(recipe: Any, model: str, items: Sequence[Item], rates: Sequence[float]) -> None:
    """Keeps each rate's share of right validation replies, and its loss, after a short trial."""
    usable = [i for i in items if i.split == "validation" and i.should in ("call", "decline")]
    tools = list(dict.fromkeys(item.group for item in usable))[:_TRIAL_TOOLS]
    validation, shares = [item for item in usable if item.group in tools], {}
    for rate in rates:
        folder, own = RUNS / "trial", {**FAST, **_TRIAL, "learning_rate": rate}
        trial = interp.train(recipe, model, items, out=folder, overwrite=True, **own)
        (run,) = interp.evaluate(folder, validation, **FAST).runs
        shares[rate] = {"right": fmean(map(is_right, run.trials)), "loss": trial.curve[-1]["loss"]}
        shutil.rmtree(folder)
    KEPT.mkdir(exist_ok=True)
    (KEPT / f"{recipe}-trials.json").write_text(json.dumps(shares, indent=1) + "\n")


def best_rate(recipe: str) -> float:
    """Of the rates that were tried, the one with the most right replies, and then least loss."""
    tried = json.loads((KEPT / f"{recipe}-trials.json").read_text())
    return float(max(tried, key=lambda rate: (tried[rate]["right"], -tried[rate]["loss"])))
