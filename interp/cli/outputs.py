"""Checks, before any work starts, that an output can be written and is not one of the inputs."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from interp.errors import InterpError
from interp.storage.folders import MANIFEST

Source = str | Path | None


def check_output_file(path: Path, inputs: Iterable[Source]) -> None:
    """Refuse a file that cannot be written, or that the command reads, even with --overwrite.

    An input that is a folder stands for the files directly inside it.
    """
    path = path.expanduser()
    if path.is_dir():
        raise InterpError(f"{path} is a folder. Name a file.")
    for source in _existing(inputs):
        _refuse_if_same(path, source)
        if source.is_dir() and path.exists() and source.samefile(path.parent):
            raise InterpError(
                f"{path} is in {source}, whose files this command reads. Choose another place for "
                "the output."
            )
    nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    shown = nearest if path.is_absolute() else os.path.relpath(nearest)
    if not nearest.is_dir():
        raise InterpError(f"{shown} is not a folder. Choose another place for the output.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InterpError(f"{shown} is not writable. Choose another place for the output.")


def check_inputs_survive(out: Path, inputs: Iterable[Source], *, also_replaced: str = "") -> None:
    """Refuse an output that is an input, or that is a run folder whose files include one.

    `also_replaced` is a pattern for the files of a run that its manifest does not list.
    """
    out = out.expanduser()
    replaced = [out.resolve() / name for name in _files_of_run(out)]
    replaced += out.resolve().glob(also_replaced) if also_replaced else ()
    for source in _existing(inputs):
        if replaced or not out.is_dir():
            _refuse_if_same(out, source)
        if any(map(source.resolve().is_relative_to, replaced)):
            raise InterpError(
                f"{source} is an input of this command, and belongs to the run in {out}, which "
                "would be replaced. Choose another folder."
            )


def paths_in(value: Any) -> Iterator[Path]:
    """Find the paths among a run's inputs."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from paths_in(inner)


def _refuse_if_same(out: Path, source: Path) -> None:
    if out.exists() and out.samefile(source):
        raise InterpError(
            f"{out} is an input of this command, and is never replaced. Choose another place for "
            "the output."
        )


def _existing(inputs: Iterable[Source]) -> list[Path]:
    paths = (Path(source).expanduser() for source in inputs if source)
    return [path for path in paths if os.path.exists(path)]  # noqa: PTH110 (as in `identify`)


def _files_of_run(folder: Path) -> list[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return list(map(str, json.loads((folder / MANIFEST).read_bytes())["files"]))
    return []
