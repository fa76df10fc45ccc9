"""Writing a run folder so that it appears whole, and never replaces a file of the user's.

A run folder holds the output of one command. A hidden manifest in it records a hash of the
command's inputs, and lists the files that belong to the run.
"""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from interp.errors import InterpError
from interp.storage.staging import remove_abandoned, staging_path
from interp.storage.strict_json import fingerprint

MANIFEST = ".interp-run.json"
_FORMAT_VERSION = 1


class _Manifest(TypedDict):
    """The fingerprint of a run's inputs, and the names of its files."""

    inputs: str
    files: list[str]


def check_folder(folder: str | Path, inputs: Any, *, overwrite: bool = False) -> None:
    """Check that a run may be saved in a folder. Call this before starting long work.

    Args:
        folder: The run folder, which need not exist yet.
        inputs: JSON-like data that identifies the run.
        overwrite: Whether a run with other inputs may be replaced.

    Raises:
        InterpError: If the folder cannot be written, holds files but no run, or holds a run with
            other inputs and `overwrite` is false.

    Example:
        ```python
        check_folder("runs/first", {"model": "ref:base"})
        ```
    """
    folder = Path(folder).expanduser()
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InterpError(f"{nearest} is not a folder. Choose another place for the output.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InterpError(f"{nearest} is not writable. Choose another place for the output.")
    if nearest != folder:
        return
    manifest = _read_manifest(folder)
    if manifest is None:
        if any(not entry.name.startswith(".") for entry in folder.iterdir()):
            raise InterpError(
                f"{folder} holds files that are not an interp run, and those are never replaced. "
                "Choose a new or empty folder."
            )
    elif manifest["inputs"] != fingerprint(inputs) and not overwrite:
        raise InterpError(
            f"{folder} holds a run with other inputs. Choose another folder, "
            "or replace that run with --overwrite (in Python, overwrite=True)."
        )


@contextmanager
def staged_folder(folder: str | Path, inputs: Any, *, overwrite: bool = False) -> Iterator[Path]:
    """Fill a temporary folder, and move its contents into place if the `with` block succeeds.

    An earlier run in the folder is replaced. Files that the user added to it stay where they are.

    Args:
        folder: The run folder, which need not exist yet.
        inputs: JSON-like data that identifies the run.
        overwrite: Whether a run with other inputs may be replaced.

    Yields:
        The empty temporary folder to write to.

    Raises:
        InterpError: If `check_folder` refuses the folder, a new file has the name of one of the
            user's, or the disk is full.

    Example:
        ```python
        with staged_folder("runs/first", {"model": "ref:base"}) as stage:
            (stage / "notes.txt").write_text("done")
        ```
    """
    check_folder(folder, inputs, overwrite=overwrite)
    target = Path(folder).expanduser().resolve()
    remove_abandoned(target.parent)
    remove_abandoned(target)
    try:
        # An existing folder is filled in place: it may be a mount point or the working directory.
        with staging_path(target if target.exists() else target.parent) as stage:
            stage.mkdir()
            yield stage
            _seal(stage, inputs)
            check_folder(folder, inputs, overwrite=overwrite)
            if target.exists():
                _swap_contents(stage, target)
            else:
                stage.rename(target)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InterpError(
            f"The disk is full, so {folder} was left as it was. "
            "Free some space or choose a folder on another disk."
        ) from error


def _read_manifest(folder: Path) -> _Manifest | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] == _FORMAT_VERSION:
            return {"inputs": manifest["inputs"], "files": list(manifest["files"])}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        pass
    return None


def _seal(stage: Path, inputs: Any) -> None:
    """Write the manifest, and flush every file. Some file systems report a full disk only then."""
    manifest = {
        "format_version": _FORMAT_VERSION,
        "inputs": fingerprint(inputs),
        "files": sorted(entry.name for entry in stage.iterdir()),
    }
    (stage / MANIFEST).write_text(json.dumps(manifest) + "\n")
    for path in filter(Path.is_file, stage.rglob("*")):
        with path.open("ab") as file:
            os.fsync(file.fileno())


def _swap_contents(stage: Path, target: Path) -> None:
    """Move the old run out and then the new one in, so that the two never mix."""
    manifest = _read_manifest(target)
    owned = [MANIFEST, *(manifest["files"] if manifest else [])]
    old = [entry for entry in target.iterdir() if entry.name in owned]
    new = sorted(stage.iterdir())
    for entry in new:
        if entry.name not in owned and os.path.lexists(target / entry.name):
            raise InterpError(
                f"{target / entry.name} was not written by interp, and is never replaced. "
                "Move it, or choose another folder."
            )
    replaced = stage / ".replaced"
    replaced.mkdir()
    moves = [(entry, replaced / entry.name) for entry in old]
    moves += [(entry, target / entry.name) for entry in new]
    done = []
    try:
        for source, destination in moves:
            source.rename(destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.rename(source)
        raise
