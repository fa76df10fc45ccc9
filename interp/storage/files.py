"""Single files that appear whole, and replace another only on request."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from interp.errors import InterpError


@contextmanager
def staged_file(path: str | Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a path to write, and move the file into place if the block succeeds."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise InterpError(f"{path} is a folder. Name a file.")
    stage = path.with_name(f".staging-{uuid.uuid4().hex[:12]}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield stage
        if path.exists() and not (overwrite or _same(path, stage)):
            raise InterpError(
                f"{path} exists. Choose another name, or replace a file with --overwrite "
                "(in Python, overwrite=True)."
            )
        stage.replace(path)
    finally:
        stage.unlink(missing_ok=True)


def _same(first: Path, second: Path) -> bool:
    sizes = first.stat().st_size == second.stat().st_size
    return sizes and first.read_bytes() == second.read_bytes()
