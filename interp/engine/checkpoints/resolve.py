"""Resolving a model's name to folders on disk, which may mean downloading it."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TypeGuard

from huggingface_hub import errors as hub_errors
from huggingface_hub import snapshot_download

from interp.engine.checkpoints.download_bar import download_bar
from interp.engine.checkpoints.hub_files import fetch_by_name, is_whole
from interp.engine.checkpoints.layouts import model_in, step_number, steps_in
from interp.errors import InterpError
from interp.storage import read_json

_SHIPPED = Path(str(files("interp") / "data" / "reference"))
_WANTED_FILES = ["*.json", "*.safetensors", "*.jinja", "*.model", "*.txt"]
_UNWANTED_FILES = ["*/*", "consolidated*"]


@dataclass(frozen=True)
class Checkpoint:
    """A name that `load_model` accepts, with its training step if that is known."""

    source: str
    step: int | None


@dataclass(frozen=True)
class Location:
    """The folder of a model's full weights, and that of any adapter to put on them."""

    weights: Path
    revision: str | None
    adapter: Path | None = None


def expand_checkpoints(sources: Sequence[str | Path]) -> list[Checkpoint]:
    """List the checkpoints that some model names and training folders stand for.

    Args:
        sources: Names that `load_model` accepts, or the output folders of training runs by TRL, the
            `transformers` trainer or verl.

    Returns:
        One `Checkpoint`, with a `source` and a `step`, for each model. The folder of a training run
        gives one for each saved step, in order.

    Raises:
        InterpError: If a path is not a folder, a `ref:` name is unknown, or a step is still in a
            trainer's shards.

    Example:
        ```python
        for checkpoint in expand_checkpoints(["runs/grpo"]):
            model = interp.load_model(checkpoint.source)
        ```
    """
    checkpoints = []
    for source in map(str, sources):
        folder = _local_folder(source)
        steps = _steps_of_run(folder) if folder else {}
        for step in steps.values():
            # This refuses unmerged shards before any time is spent on the earlier steps.
            model_in(step)
        expanded = [Checkpoint(str(path), step) for step, path in steps.items()]
        # A trainer may save the final model beside its steps.
        if not expanded or (folder and any(folder.glob("*.safetensors"))):
            expanded.append(Checkpoint(source, _step_of(folder) if folder else None))
        checkpoints += expanded
    return checkpoints


def locate(source: str, *, adapter_allowed: bool = True) -> Location:
    """Find a Hub id, `id@revision`, `ref:NAME` or folder, downloading it if need be."""
    folder, revision = _local_folder(source), None
    if folder is None:
        folder = _download(source)
        revision = folder.name
    elif not any(folder.glob("*.safetensors")) and (steps := _steps_of_run(folder)):
        folder = steps[max(steps)]
    if (folder := model_in(folder)) is None:
        raise InterpError(
            f"{source} has no config.json or adapter_config.json, so it is not a model. "
            "Name the folder that `save_pretrained` wrote."
        )
    if not any(folder.glob("*.safetensors")):
        raise InterpError(
            f"{source} has no .safetensors weights. Pickled weights (.bin, .pt) can run code and "
            "are never opened: if you trust them, load them yourself and call `save_pretrained`."
        )
    if not (folder / "adapter_config.json").exists():
        return Location(folder, revision)
    config = read_json(folder / "adapter_config.json")
    base = config.get("base_model_name_or_path")
    if not base or not adapter_allowed:
        raise InterpError(
            f"The adapter {source} must sit directly on full weights. Name them as "
            "base_model_name_or_path in adapter_config.json."
        )
    pinned = config.get("revision") and not Path(base).is_dir()
    base_location = locate(
        f"{base}@{config['revision']}" if pinned else base, adapter_allowed=False
    )
    return Location(base_location.weights, base_location.revision, folder)


def _local_folder(source: str) -> Path | None:
    if source.startswith("ref:"):
        shipped = {f"ref:{card.parent.name}": card.parent for card in _SHIPPED.glob("*/card.json")}
        if source not in shipped:
            raise InterpError(
                f"{source} does not ship with interp. Use {', '.join(sorted(shipped))}."
            )
        return shipped[source]
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    if path.exists() or path.is_absolute() or source.startswith((".", "~")):
        raise InterpError(f"{source} is not a folder. Name a model's folder or its Hub id.")
    return None


def _steps_of_run(folder: Path) -> dict[int, Path]:
    return {step: path for step, path in steps_in(folder).items() if any(path.iterdir())}


def _step_of(folder: Path) -> int | None:
    if (folder / "card.json").exists():
        return read_json(folder / "card.json").get("step")
    return step_number(folder)


def _download(source: str) -> Path:
    repository, _, revision = source.partition("@")
    try:
        return _snapshot(repository, revision or None)
    # The Hub client lets its transport's own exception types through.
    except Exception as error:
        raise InterpError(f"Cannot get the model {source}: {_explain(error)}") from error


def _snapshot(repository: str, revision: str | None) -> Path:
    """Download a repository's model files, and return their folder.

    A mirror that cannot list files makes `snapshot_download` fail or return only some of them. They
    are then fetched by name.
    """
    try:
        with download_bar(f"Downloading {repository}") as bar:
            snapshot = snapshot_download(
                repository,
                revision=revision,
                allow_patterns=_WANTED_FILES,
                ignore_patterns=_UNWANTED_FILES,
                tqdm_class=bar,
            )
    except Exception as error:
        is_final = isinstance(error, hub_errors.GatedRepoError) or _is_local_fault(error)
        if is_final or (fetched := fetch_by_name(repository, revision)) is None:
            raise
        return fetched
    folder = Path(snapshot)
    return folder if is_whole(folder) else fetch_by_name(repository, folder.name) or folder


def _is_local_fault(error: BaseException) -> TypeGuard[OSError]:
    return isinstance(error, OSError) and bool(error.errno == errno.ENOSPC or error.filename)


def _explain(error: BaseException) -> str:
    causes = (error, error.__cause__)
    status = {getattr(getattr(cause, "response", None), "status_code", None) for cause in causes}
    if isinstance(error, hub_errors.GatedRepoError):
        return "it is gated. Accept its terms on huggingface.co, then run `hf auth login`."
    if isinstance(error, hub_errors.RevisionNotFoundError):
        return "it has no such revision. Check the branch, tag or commit after the @."
    if isinstance(error, hub_errors.HFValidationError) or status & {401, 403, 404}:
        return (
            "it is neither a folder here nor a model that huggingface.co will give you. "
            "Check the spelling; for a private model, run `hf auth login`."
        )
    if _is_local_fault(error):
        return f"{error.strerror}. Free some space, or set HF_HOME to another folder."
    return (
        f"it is not downloaded, and the download failed ({type(error).__name__}). "
        "Check the network, the free disk space and HF_HUB_OFFLINE, or name a local folder."
    )
