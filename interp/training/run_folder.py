"""The folder of a training run, and which of the checkpoints in it belong to that run."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from interp import processes
from interp.errors import InterpError
from interp.storage import fingerprint, read_json, staged_folder
from interp.storage.folders import MANIFEST, check_folder
from interp.storage.validation import SchemaError, validated
from interp.training.schema import CheckpointCard, TrainingSetup

CARD_FILE = "card.json"


@dataclass(frozen=True)
class RunFolder:
    """A folder that one training run has taken, with the checkpoints that the run has so far."""

    path: Path
    setup: TrainingSetup
    fingerprint: str
    checkpoints: list[Path]
    """In order of step. The trainer appends to this list."""

    @classmethod
    def claim(cls, path: Path, setup: TrainingSetup, overwrite: bool) -> Self:
        """Take the folder for a run. With `overwrite`, another run's checkpoints are removed."""
        run = _fingerprint(setup)
        if processes.is_main():
            with staged_folder(path, run, overwrite=overwrite):
                pass
            others = [folder for folder, card in _cards(path) if card.get("run", run) != run]
            for folder in [*(others if overwrite else ()), *path.glob(".staging-*")]:
                shutil.rmtree(folder)
        processes.wait_for_all()
        ours = [folder for folder, card in _cards(path) if card.get("run") == run]
        by_step = {_read_card(folder)["step"]: folder for folder in ours}
        return cls(path, setup, run, [by_step[step] for step in sorted(by_step)])

    @staticmethod
    def holds(path: Path, setup: TrainingSetup) -> bool:
        """Whether this run has already begun in the folder, though it may have no checkpoint."""
        if not (path / MANIFEST).exists():
            return False
        try:
            check_folder(path, _fingerprint(setup))
        except InterpError:
            return False
        return True

    def last_card(self) -> CheckpointCard:
        return _read_card(self.checkpoints[-1])

    def last_step(self) -> int:
        """The step of the latest checkpoint, or 0 if there is none."""
        return self.last_card()["step"] if self.checkpoints else 0


def _fingerprint(setup: TrainingSetup) -> str:
    """The same weights resume the run under any name and on any device."""
    model = setup["model"]
    return fingerprint({**setup, "model": [model["weights_hash"], model["template"]]})


def _cards(path: Path) -> list[tuple[Path, dict[str, Any]]]:
    """Every checkpoint with a card. The cards are not checked, as they may be another tool's."""
    return [(file.parent, read_json(file)) for file in path.glob(f"checkpoint-*/{CARD_FILE}")]


def _read_card(checkpoint: Path) -> CheckpointCard:
    file = checkpoint / CARD_FILE
    try:
        return validated(CheckpointCard, read_json(file))
    except SchemaError as error:
        raise InterpError(
            f"{file} is damaged: {error}. Restore the file, or train into another folder."
        ) from error
