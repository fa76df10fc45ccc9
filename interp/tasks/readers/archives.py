"""Reads the samples of an Inspect `.eval` log, which is a zip archive with a JSON file for each."""

import re
import sys
import zlib
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import Any

from interp.errors import InterpError
from interp.tasks.readers import streaming
from interp.tasks.readers.streaming import OnBroken, json_records

# Inspect compresses with Zstandard, which the standard library reads from Python 3.14.
if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_DAMAGE = (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, OSError, RuntimeError, ValueError)


def archived_samples(path: Path, on_broken: OnBroken) -> Iterator[tuple[str, Any]]:
    """Yield each sample with the name of its file. Only one is held in memory at a time."""
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except _DAMAGE as error:
            raise InterpError(
                f"{path} is not a whole zip archive ({error}), as an Inspect log is. "
                "Copy it again once the evaluation has finished."
            ) from error
        # A sample that was run again is in the archive twice, and its name leads to the later one.
        names = {name for name in archive.namelist() if re.fullmatch(r"samples/.+\.json", name)}
        for name in sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name)):
            try:
                text = _text_of(archive, name)
            except InterpError as error:
                on_broken(InterpError(f"{path}, {name}: {error}"))
                continue
            for _, sample in json_records(StringIO(text), path / name, on_broken):
                yield name, sample


def _text_of(archive: zipfile.ZipFile, name: str) -> str:
    limit = streaming.MAX_RECORD_LENGTH
    try:
        with archive.open(name) as member:
            content = member.read(limit + 1)
        if len(content) > limit:
            raise InterpError(
                f"the sample unpacks to more than {limit:,} bytes. "
                "Run the evaluation with --no-log-images."
            )
        return content.decode()
    except _DAMAGE as error:
        raise InterpError(
            f"the sample cannot be unpacked ({error}). Copy the log again."
        ) from error
