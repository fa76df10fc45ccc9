"""Hidden `.staging-*` folders, in which output is written before it is moved into place.

A process that is killed cannot remove its staging folder, so a later save in the same place does.
To tell the two cases apart, a writer holds a file lock, which the system releases when it dies.
"""

import re
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

_NAME = re.compile(r"\.staging-[0-9a-f]{12}")
_LOCK, _HOST, _CONTENT = "lock", "host", "content"
_SECONDS_UNTIL_ABANDONED = 24 * 3600
# A lock that is held raises filelock's Timeout, which is an OSError.
_CANNOT_LOCK = (OSError, NotImplementedError)


@contextmanager
def staging_path(parent: Path) -> Iterator[Path]:
    """Yield an unused path in a new staging folder under `parent`, and remove that folder after."""
    folder = parent / f".staging-{uuid.uuid4().hex[:12]}"
    with ExitStack() as stack:
        folder.mkdir(parents=True)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        # A file system without locks can still be saved to.
        with suppress(*_CANNOT_LOCK):
            stack.enter_context(_lock(folder))
            # This is written second, so that a folder whose lock is not yet taken is spared.
            (folder / _HOST).write_bytes(_host_name())
        yield folder / _CONTENT


def remove_abandoned(parent: Path) -> None:
    """Remove the staging folders that killed processes have left in `parent`."""
    for path in parent.glob(".staging-*"):
        with suppress(*_CANNOT_LOCK):
            if _NAME.fullmatch(path.name) and not path.is_symlink() and _is_abandoned(path):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


def _is_abandoned(path: Path) -> bool:
    """Whether the writer is gone. It raises if the writer still holds the lock."""
    if (path / _HOST).exists():
        with _lock(path):
            if (path / _HOST).read_bytes() == _host_name():
                return True
    # The writer took no lock, or took it on another machine, from which a shared disk may not
    # pass it on. Only a long silence shows that such a writer is gone.
    written = [entry for entry in path.rglob("*") if entry != path / _LOCK] or [path]
    last_write = max(entry.lstat().st_mtime for entry in written)
    return time.time() - last_write > _SECONDS_UNTIL_ABANDONED


def _lock(folder: Path) -> AbstractContextManager[object]:
    # Imported here, because it would slow down `interp --help`.
    from filelock import FileLock

    return FileLock(folder / _LOCK, timeout=0, thread_local=False)


def _host_name() -> bytes:
    return socket.gethostname().encode()
