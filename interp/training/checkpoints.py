"""Checkpoints that appear whole, hold no pickle, and let a killed run go on."""

import shutil
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

from safetensors.torch import load, save
from transformers import TrainerCallback, set_seed

from interp.engine.sources import read_json
from interp.errors import InterpWarning
from interp.progress import Advance
from interp.storage import staged_folder, to_json_text
from interp.training.result import ENOUGH_SIGNAL, signal_of
from interp.training.settings import Settings
from interp.training.student import Student

_CARD, _OPTIMIZER = "card.json", "optimizer.safetensors"
_FORMAT_VERSION = 1
_STEPS_BEFORE_CHECKING_SIGNAL = 8


def claim(folder: Path, run: str, overwrite: bool) -> list[Path]:
    """Take the folder for this run, and return its checkpoints so far, in order.

    With `overwrite`, another run's checkpoints are removed.
    """
    with staged_folder(folder, run, overwrite=overwrite):
        pass
    own = {}
    for path in folder.glob(f"checkpoint-*/{_CARD}"):
        card = read_json(path)
        if card.get("run") == run:
            own[card["step"]] = path.parent
        elif overwrite and "run" in card:
            shutil.rmtree(path.parent)
    for abandoned in folder.glob(".staging-*"):
        shutil.rmtree(abandoned)
    return [own[step] for step in sorted(own)]


def read_card(checkpoint: Path) -> dict[str, Any]:
    return read_json(checkpoint / _CARD)


class Checkpointer(TrainerCallback):
    """`card` says what the run is; each checkpoint's copy gains its step and the curve so far."""

    def __init__(
        self,
        student: Student,
        settings: Settings,
        folder: Path,
        card: dict[str, Any],
        saved: list[Path],
        advance: Advance,
    ) -> None:
        self._student, self._settings, self._folder = student, settings, folder
        self._card, self._saved, self._advance = card, saved, advance
        self._curve: list[dict[str, Any]] = read_card(saved[-1])["curve"] if saved else []

    def on_train_begin(self, _args: Any, state: Any, _control: Any, **parts: Any) -> None:
        if not self._saved:
            return
        optimizer, moments = parts["optimizer"], defaultdict[int, dict[str, Any]](dict)
        for key, tensor in load((self._saved[-1] / _OPTIMIZER).read_bytes()).items():
            index, name = key.split("/")
            moments[int(index)][name] = tensor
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
            }
        self._curve.append(point)
        self._advance(1)
        if step == _STEPS_BEFORE_CHECKING_SIGNAL:
            self._check_signal()
        if step % self._settings.save_every == 0 or step == self._settings.steps:
            self._save(state, parts["optimizer"])

    def _check_signal(self) -> None:
        if (signal := signal_of(self._curve)) is not None and signal < ENOUGH_SIGNAL:
            warnings.warn(
                f"Only {signal:.0%} of sample groups have unequal rewards, and the others teach "
                "nothing. Raise --temperature or --group-size; if the reward is near 0, begin "
                "with `interp train sft`.",
                InterpWarning,
                stacklevel=2,
            )

    def _save(self, state: Any, optimizer: Any) -> None:
        step = state.global_step
        card = {"format_version": _FORMAT_VERSION, **self._card, "step": step, "curve": self._curve}
        checkpoint = self._folder / f"checkpoint-{step}"
        with staged_folder(checkpoint, [self._card["run"], step]) as stage:
            self._student.network.save_pretrained(stage)
            self._student.model.tokenizer.save_pretrained(stage)
            (stage / "README.md").unlink(missing_ok=True)
            (stage / _CARD).write_text(to_json_text(card, indent=1) + "\n")
            if step < self._settings.steps:
                state.save_to_json(stage / "trainer_state.json")
                moments = optimizer.state_dict()["state"].items()
                flat = {f"{index}/{k}": v for index, own in moments for k, v in own.items()}
                (stage / _OPTIMIZER).write_bytes(save(flat))
        for earlier in self._saved:
            (earlier / _OPTIMIZER).unlink(missing_ok=True)
        self._saved.append(checkpoint)
