"""Checkpoints that appear whole, hold no pickle, and let a killed run go on."""

import shutil
import time
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, set_peft_model_state_dict
from safetensors.torch import load, save
from torch import Tensor
from transformers import TrainerCallback, set_seed

from interp import processes
from interp.engine.checkpoints import quiet, read_network
from interp.errors import warn
from interp.progress import Advance
from interp.storage import read_json, staged_folder, to_json_text
from interp.training.config import TrainConfig
from interp.training.result import ENOUGH_SIGNAL, signal_of
from interp.training.sharding import sharded_like, whole, will_shard
from interp.training.trainable_model import TrainableModel

_CARD, _OPTIMIZER = "card.json", "optimizer.safetensors"
_FORMAT_VERSION = 1
_STEPS_BEFORE_CHECKING_SIGNAL = 8


def claim(folder: Path, run: str, overwrite: bool) -> list[Path]:
    """Take the folder for this run, and return its checkpoints so far, in order.

    With `overwrite`, another run's checkpoints are removed.
    """
    if processes.is_main():
        with staged_folder(folder, run, overwrite=overwrite):
            pass
        others = [path for path, card in _cards(folder) if card.get("run", run) != run]
        for path in [*(others if overwrite else ()), *folder.glob(".staging-*")]:
            shutil.rmtree(path)
    processes.wait_for_all()
    own = {card["step"]: path for path, card in _cards(folder) if card.get("run") == run}
    return [own[step] for step in sorted(own)]


def _cards(folder: Path) -> list[tuple[Path, dict[str, Any]]]:
    return [(path.parent, read_json(path)) for path in folder.glob(f"checkpoint-*/{_CARD}")]


def restore_weights(trainer: Any, checkpoint: Path) -> None:
    """Before the weights are sharded, since the trainer would look for FSDP's own files."""
    if isinstance(trainer.model, PeftModel):
        adapter = load((checkpoint / "adapter_model.safetensors").read_bytes())
        set_peft_model_state_dict(trainer.model, adapter)
    else:
        stored = read_network(checkpoint, torch.device("cpu"), torch.float32)
        trainer.model.load_state_dict(stored.state_dict())
    trainer._load_from_checkpoint = lambda *_: None


def read_card(checkpoint: Path) -> dict[str, Any]:
    return read_json(checkpoint / _CARD)


class Checkpointer(TrainerCallback):
    """`card` says what the run is; each checkpoint's copy gains its step and the curve so far."""

    def __init__(
        self,
        student: TrainableModel,
        settings: TrainConfig,
        folder: Path,
        card: dict[str, Any],
        saved: list[Path],
        advance: Advance,
        started: float,
    ) -> None:
        self._student, self._settings, self._folder = student, settings, folder
        self._card, self._saved, self._advance = card, saved, advance
        earlier = read_card(saved[-1]) if saved else {}
        self._curve: list[dict[str, Any]] = earlier.get("curve", [])
        self._started = started - earlier.get("seconds", 0)

    def on_train_begin(self, _args: Any, state: Any, _control: Any, **parts: Any) -> None:
        if not self._saved:
            return
        optimizer, moments = parts["optimizer"], defaultdict[int, dict[str, Any]](dict)
        parameters = [own for group in optimizer.param_groups for own in group["params"]]
        for key, tensor in sorted(load((self._saved[-1] / _OPTIMIZER).read_bytes()).items()):
            index, name = key.split("/")
            moments[int(index)][name] = sharded_like(tensor, parameters[int(index)])
        optimizer.load_state_dict({**optimizer.state_dict(), "state": dict(moments)})
        with warnings.catch_warnings(action="ignore"):
            for _ in range(state.global_step):
                parts["lr_scheduler"].step()

    def on_step_begin(self, _args: Any, state: Any, _control: Any, **_: Any) -> None:
        # So that a resumed run needs no stored random state.
        set_seed((self._settings.seed * 1_000_003 + state.global_step) % 2**32)

    def on_log(self, _args: Any, state: Any, _control: Any, **parts: Any) -> None:
        logs, step = parts["logs"], state.global_step
        if "loss" not in logs:
            return
        point = {"step": step, "loss": logs["loss"]}
        if "reward" in logs:
            point |= {
                "reward": logs["reward"],
                "unequal_groups": 1 - logs["frac_reward_zero_std"],
                "reply_tokens": logs["completions/mean_length"],
                "calls": logs["rewards/calls/mean"],
            }
        elif "rewards/margins" in logs:
            point |= {"margin": logs["rewards/margins"], "preferred": logs["rewards/accuracies"]}
        self._curve.append(point)
        self._advance(1)
        if step == _STEPS_BEFORE_CHECKING_SIGNAL:
            self._check_signal()
        if step % self._settings.save_every == 0 or step == self._settings.steps:
            self._save(state, parts["optimizer"])

    def _check_signal(self) -> None:
        if (signal := signal_of(self._curve)) is not None and signal < ENOUGH_SIGNAL:
            warn(
                f"Only {signal:.0%} of sample groups have unequal rewards, and the others teach "
                "nothing. Raise --temperature or --group-size; if the reward is near 0, begin "
                "with `interp train sft`."
            )

    def _save(self, state: Any, optimizer: Any) -> None:
        step, network = state.global_step, self._student.network
        checkpoint = self._folder / f"checkpoint-{step}"
        weights = _gathered(network.state_dict()) if will_shard() else None
        moments = optimizer.state_dict()["state"] if step < self._settings.steps else {}
        flat = _gathered({f"{n}/{k}": v for n, own in moments.items() for k, v in own.items()})
        if processes.is_main():
            with staged_folder(checkpoint, [self._card["run"], step]) as stage:
                self._write_model(stage, weights, step)
                if flat:
                    state.save_to_json(stage / "trainer_state.json")
                    (stage / _OPTIMIZER).write_bytes(save(flat))
            for earlier in self._saved:
                (earlier / _OPTIMIZER).unlink(missing_ok=True)
        processes.wait_for_all()
        self._saved.append(checkpoint)

    def _write_model(self, stage: Path, weights: dict[str, Tensor] | None, step: int) -> None:
        # DPO keeps a second adapter as its reference.
        adapter = {"selected_adapters": ["default"]} if self._settings.lora_rank else {}
        with quiet():
            self._student.network.save_pretrained(stage, state_dict=weights, **adapter)
        self._student.model.tokenizer.save_pretrained(stage)
        (stage / "README.md").unlink(missing_ok=True)
        progress = {"step": step, "seconds": time.monotonic() - self._started, "curve": self._curve}
        card = {"format_version": _FORMAT_VERSION, **self._card, **progress}
        (stage / _CARD).write_text(to_json_text(card, indent=1) + "\n")


def _gathered(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Whole in the main process, and empty in the others."""
    gathered = ((name, whole(tensor)) for name, tensor in tensors.items())
    return {name: tensor.cpu() for name, tensor in gathered if processes.is_main()}
