"""The keywords that say how to load a model. Checking them does not import torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    import torch

BackendName = Literal["native", "transformer-lens", "nnsight"]


class RuntimeOptions(TypedDict, total=False):
    """Where and how a model runs. Each key is an argument of `load_model`."""

    backend: BackendName
    device: "str | torch.device | None"
    dtype: "str | torch.dtype | None"
    cache: str | Path | bool


class LoadOptions(RuntimeOptions, total=False):
    """The arguments of `load_model` that other functions pass on for a model given by name."""

    think: bool | None


def check_load_options(options: Mapping[str, object]) -> None:
    """Raise what Python raises for a misspelt keyword, which `**loading` would otherwise hide."""
    if unknown := options.keys() - LoadOptions.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
