"""Saving checkpoints during training, and resuming from them.

These take the place of the trainer's checkpoints. They hold no pickles, and each is moved into
place only once it is complete, so a killed run never leaves half of one.
"""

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
from interp.progress import Advance, announce
from interp.storage import staged_folder, to_json_text
from interp.training.checks import describe_check, find_collapse
from interp.training.config import TrainConfig
from interp.training.monitor import Monitor
from interp.training.result import ENOUGH_SIGNAL, share_of_unequal_groups
from interp.training.run_folder import CARD_FILE, RunFolder
from interp.training.schema import Check, CheckpointCard, CurvePoint
from interp.training.sharding import sharded_like, whole, will_shard
from interp.training.trainable_model import TrainableModel

_OPTIMIZER = "optimizer.safetensors"
_FORMAT_VERSION = 1
_STEPS_BEFORE_CHECKING_SIGNAL = 8


def restore_weights(trainer: Any, checkpoint: Path) -> None:
    """Load a checkpoint's weights, in place of the trainer, which would look for FSDP's files.

    Call it before the weights are sharded.
    """
    if isinstance(trainer.model, PeftModel):
        adapter = load((checkpoint / "adapter_model.safetensors").read_bytes())
        set_peft_model_state_dict(trainer.model, adapter)
    else:
        stored = read_network(checkpoint, torch.device("cpu"), torch.float32)
        trainer.model.load_state_dict(stored.state_dict())
    trainer._load_from_checkpoint = lambda *_: None


class Checkpointer(TrainerCallback):
    """A trainer callback that records the curve, checks and saves checkpoints, and resumes.

    Build it before a checkpoint's weights are restored, because it checks the starting model.
    """

    def __init__(
        self,
        trainable: TrainableModel,
        config: TrainConfig,
        run: RunFolder,
        advance: Advance,
        started: float,
        monitor: Monitor,
        stops_on_collapse: bool,
    ) -> None:
        self._trainable, self._config, self._run, self._advance = trainable, config, run, advance
        self._curve: list[CurvePoint] = []
        self._checks: list[Check] = []
        self._started, self._monitor, self._stops_on_collapse = started, monitor, stops_on_collapse
        if run.checkpoints:
            card = run.last_card()
            self._curve = card["curve"]
            self._started -= card.get("seconds", 0)
            self._checks = card.get("checks", [])
        if not self._checks:
            self._check(0)

    def on_train_begin(self, _args: Any, state: Any, _control: Any, **parts: Any) -> None:
        if not self._run.checkpoints:
            return
        optimizer, moments = parts["optimizer"], defaultdict[int, dict[str, Any]](dict)
        parameters = [weight for group in optimizer.param_groups for weight in group["params"]]
        for key, tensor in sorted(
            load((self._run.checkpoints[-1] / _OPTIMIZER).read_bytes()).items()
        ):
            index, name = key.split("/")
            moments[int(index)][name] = sharded_like(tensor, parameters[int(index)])
        optimizer.load_state_dict({**optimizer.state_dict(), "state": dict(moments)})
        with warnings.catch_warnings(action="ignore"):
            for _ in range(state.global_step):
                parts["lr_scheduler"].step()

    def on_step_begin(self, _args: Any, state: Any, _control: Any, **_: Any) -> None:
        # Each step is seeded afresh, so that a resumed run needs no stored random state.
        set_seed((self._config.seed * 1_000_003 + state.global_step) % 2**32)

    def on_log(self, _args: Any, state: Any, control: Any, **parts: Any) -> None:
        logs, step = parts["logs"], state.global_step
        if "loss" not in logs:
            return
        point: CurvePoint = {"step": step, "loss": logs["loss"]}
        if "reward" in logs:
            point |= {
                "reward": logs["reward"],
                "unequal_groups": 1 - logs["frac_reward_zero_std"],
                "reply_tokens": logs["completions/mean_length"],
                "calls": logs["rewards/calls/mean"],
            }
            if "kl" in logs:
                point["kl"] = logs["kl"]
        elif "rewards/margins" in logs:
            point |= {"margin": logs["rewards/margins"], "preferred": logs["rewards/accuracies"]}
        self._curve.append(point)
        self._advance(1)
        if step == _STEPS_BEFORE_CHECKING_SIGNAL:
            self._check_signal()
        if step % self._config.save_every == 0 or step == self._config.steps:
            collapse = self._check(step)
            self._save(state, parts["optimizer"])
            if collapse and self._stops_on_collapse:
                control.should_training_stop = True
            elif collapse and step < self._config.steps:
                warn(f"{collapse} Training goes on.")

    def _check(self, step: int) -> str | None:
        """Check the model, and say how it has collapsed if it has."""
        if (check := self._monitor.check(step)) is None:
            return None
        announce(describe_check(check))
        self._checks.append(check)
        return find_collapse(self._checks[0], check)

    def _check_signal(self) -> None:
        if (signal := share_of_unequal_groups(self._curve)) is not None and signal < ENOUGH_SIGNAL:
            warn(
                f"Only {signal:.0%} of sample groups have unequal rewards, and the others teach "
                "nothing. Raise --temperature or --group-size (temperature= or group_size= in "
                "train). If the reward is near 0, train with the sft recipe first."
            )

    def _save(self, state: Any, optimizer: Any) -> None:
        step, network = state.global_step, self._trainable.network
        checkpoint = self._run.path / f"checkpoint-{step}"
        weights = _gathered(network.state_dict()) if will_shard() else None
        moments = optimizer.state_dict()["state"] if step < self._config.steps else {}
        flat = _gathered(
            {
                f"{index}/{name}": tensor
                for index, tensors in moments.items()
                for name, tensor in tensors.items()
            }
        )
        if processes.is_main():
            with staged_folder(checkpoint, [self._run.fingerprint, step]) as stage:
                self._write_model(stage, weights, step)
                if flat:
                    state.save_to_json(stage / "trainer_state.json")
                    (stage / _OPTIMIZER).write_bytes(save(flat))
            for earlier in self._run.checkpoints:
                (earlier / _OPTIMIZER).unlink(missing_ok=True)
        processes.wait_for_all()
        self._run.checkpoints.append(checkpoint)

    def _write_model(self, stage: Path, weights: dict[str, Tensor] | None, step: int) -> None:
        # DPO keeps a second adapter as its reference.
        adapter = {"selected_adapters": ["default"]} if self._config.lora_rank else {}
        with quiet():
            self._trainable.network.save_pretrained(stage, state_dict=weights, **adapter)
        self._trainable.model.tokenizer.save_pretrained(stage)
        (stage / "README.md").unlink(missing_ok=True)
        card: CheckpointCard = {
            "format_version": _FORMAT_VERSION,
            "run": self._run.fingerprint,
            **self._run.setup,
            "step": step,
            "seconds": time.monotonic() - self._started,
            "curve": self._curve,
        }
        if self._checks:
            card["checks"] = self._checks
        (stage / CARD_FILE).write_text(to_json_text(card, indent=1) + "\n")


def _gathered(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The unsharded tensors in the main process, and an empty dict in the others."""
    gathered = ((name, whole(tensor)) for name, tensor in tensors.items())
    return {name: tensor.cpu() for name, tensor in gathered if processes.is_main()}
