"""The directions.safetensors of a probing run, which `interp steer --directions` reads."""

import re
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from interp.errors import InterpError
from interp.probing.schema import DirectionsCard
from interp.storage.tensor_files import read_tensor_file, write_tensor_file

DIRECTIONS_FILE = "directions.safetensors"

_KIND = "set of directions"
_ADVICE = "Name the folder of an `interp probe` run, or the `probing` folder of a study."
# A divergence run has a file of the same name, whose tensors are named "CHECKPOINT/SITE/INPUTS".
_DIVERGENCE_TENSOR = re.compile(r"\d+/\w+/")


def save_directions(folder: Path, card: DirectionsCard, directions: Mapping[str, Tensor]) -> None:
    write_tensor_file(folder / DIRECTIONS_FILE, _KIND, card, directions, overwrite=False)


def load_directions(run: Path) -> dict[str, Tensor]:
    """Read the [d_model] directions of a probing run, given its folder or their file."""
    run = run.expanduser()
    path = run / DIRECTIONS_FILE if run.is_dir() else run
    if run.is_dir() and not path.exists():
        raise InterpError(f"{run} has no {DIRECTIONS_FILE}. {_ADVICE}")
    if _is_from_divergence(path):
        raise InterpError(
            f"{path} comes from `interp divergence`. It holds the directions in which training "
            f"moved each layer, and not the directions that probes found. {_ADVICE} To steer "
            "against what training changed, give --base (base= in steer)."
        )
    return read_tensor_file(path, _KIND, lambda _, tensors: tensors, schema=DirectionsCard)


def _is_from_divergence(path: Path) -> bool:
    """The tensors' names decide, because not every such file states its kind."""
    if not path.is_file():
        return False
    try:
        with safe_open(path, "pt") as file:
            names = list(file.keys())
    except SafetensorError:
        return False
    return bool(names) and all(map(_DIVERGENCE_TENSOR.match, names))
