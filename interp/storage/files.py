"""Writing a single file so that it appears whole, and replaces another only on request."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from interp.errors import InterpError
from interp.storage.staging import remove_abandoned, staging_path

# A folder of cached verdicts holds too many files to be listed before every write.
_remove_abandoned_once = lru_cache(remove_abandoned)


@contextmanager
def staged_file(path: str | Path, *, overwrite: bool) -> Iterator[Path]:
    """Write a file under a temporary name, and move it into place if the `with` block succeeds.

    Args:
        path: Where the finished file goes. Missing parent folders are created.
        overwrite: Whether an existing file with different content may be replaced.

    Yields:
        The temporary path to write to.

    Raises:
        InterpError: If `path` is a folder, or holds other content and `overwrite` is false.

    Example:
        ```python
        with staged_file("notes.txt", overwrite=False) as stage:
            stage.write_text("done")
        ```
    """
    path = Path(path).expanduser()
    if path.is_dir():
        raise InterpError(f"{path} is a folder. Name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_once(path.parent.absolute())
    with staging_path(path.parent) as stage:
        yield stage
        if path.exists() and not (overwrite or _same_content(path, stage)):
            raise InterpError(
                f"{path} exists. Choose another name, or replace a file with --overwrite "
                "(in Python, overwrite=True)."
            )
        stage.replace(path)


def _same_content(first: Path, second: Path) -> bool:
    sizes = first.stat().st_size == second.stat().st_size
    return sizes and first.read_bytes() == second.read_bytes()
