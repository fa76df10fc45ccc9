"""Turning what a user names as a remedy into weights, a steering intervention or a prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, TypeAlias
from warnings import catch_warnings

from interp.engine import Model
from interp.engine.checkpoints import locate
from interp.engine.loading import Source
from interp.errors import InterpError
from interp.evaluation.config import CAUTION
from interp.steering import Steering, load_steering
from interp.steering.result import FILE
from interp.storage import read_json
from interp.training import Training

RemedySpec: TypeAlias = Source | Steering | Training

_PROMPT = "prompt"


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """One way of changing a model's behaviour, with what it cost to make.

    At most one of `weights`, `steering` and `prompt` is set. With none, the model is left as it is.
    """

    name: str
    weights: Source | None = None
    steering: Steering | None = None
    prompt: str | None = None
    indecisive: bool = False
    """Whether it was trained with Relign's three actions, and so must be offered them."""
    seconds: float | None = None
    """The time that it took to make, if its card records that."""
    size: int | None = None
    """Its size in bytes."""

    @classmethod
    def of(cls, given: RemedySpec) -> Self:
        if isinstance(given, Steering):
            return cls._of_steering("steering", given)
        if isinstance(given, Training):
            return replace(cls._of_checkpoint(given.checkpoints[-1]), name=given.settings["recipe"])
        if isinstance(given, Model):
            return cls(name=given.name, weights=given)
        if not isinstance(given, str | Path):
            raise InterpError(
                f"A {type(given).__name__} is not a remedy. Give a checkpoint, a steering "
                'intervention, "prompt" or "prompt:TEXT".'
            )
        kind, _, text = str(given).partition(":")
        if kind == _PROMPT and isinstance(given, str):
            prompt = text or CAUTION
            return cls(name=given[:40], prompt=prompt, seconds=0, size=len(prompt.encode()))
        path = Path(given).expanduser()
        if path.suffix.lower() == ".safetensors" or (path / FILE).exists():
            return cls._of_steering(str(given), load_steering(path))
        return cls._of_checkpoint(str(given))

    @classmethod
    def _of_steering(cls, name: str, steering: Steering) -> Self:
        with TemporaryDirectory() as spare, catch_warnings(action="ignore"):
            size = steering.export(Path(spare) / FILE).stat().st_size
        return cls(name=name, steering=steering, seconds=steering.card.get("seconds"), size=size)

    @classmethod
    def _of_checkpoint(cls, source: str) -> Self:
        location = locate(source)
        folder = location.adapter or location.weights
        card = read_json(folder / "card.json") if (folder / "card.json").exists() else {}
        return cls(
            name=source,
            weights=source,
            indecisive=bool(card.get("settings", {}).get("indecisive")),
            seconds=card.get("seconds"),
            size=sum(file.stat().st_size for file in folder.glob("*model*.safetensors")),
        )


def list_remedies(given: Mapping[str, RemedySpec] | Sequence[RemedySpec]) -> list[Remedy]:
    """The remedies in the order given. The keys of a mapping become their names."""
    if isinstance(given, Mapping):
        remedies = [replace(Remedy.of(spec), name=name) for name, spec in given.items()]
    else:
        listed = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
        remedies = list(map(Remedy.of, listed))
    if not remedies:
        raise InterpError(
            'There is no remedy to compare. Name a checkpoint, a steering file or "prompt".'
        )
    return remedies
