"""Streams the records of a JSON Lines, JSON, CSV or Inspect file, each with its place."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from typing import Any, TextIO

from interp.errors import InterpError
from interp.tasks.readers.archives import archived_samples
from interp.tasks.readers.coerce import REPLY_KEYS, as_key, check_depth
from interp.tasks.readers.streaming import OnBroken, json_records, refuse
from interp.tasks.readers.tables import table_records

_TABLES = (".csv", ".tsv")
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".eval", *_TABLES)


@dataclass(frozen=True)
class Record:
    """One JSON object or table row of a file, and where it was read."""

    path: Path
    line: int
    number: int
    """Its position among the file's records, from 1."""
    fields: dict[str, Any]
    """Its content, with keys in lower case. Empty values are left out, except an empty reply."""
    member: str = ""
    """The name of its file inside an archive."""

    @property
    def place(self) -> str:
        return f"{self.path}, {self.member or f'line {self.line}'}"


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put a file name and line in front of the message of any `InterpError` raised inside."""
    try:
        yield
    except InterpError as error:
        raise InterpError(f"{place}: {error}") from error


def read_records(
    path: Path, *, column: str = "query", on_broken: OnBroken = refuse
) -> Iterator[Record]:
    """Read the records of a file, or of the files directly inside a folder in order of name.

    The header of a table is the first line that names `column`. The error of a broken record
    is passed to `on_broken`, and reading continues if that returns.
    """
    try:
        for file in _files_in(path) if path.is_dir() else [path]:
            yield from _records_of(file, column, on_broken)
    except OSError as error:
        raise InterpError(
            f"Cannot read {error.filename or path}: {error.strerror}. Check the path."
        ) from error


def _files_in(folder: Path) -> list[Path]:
    files = [
        file
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".") and not file.is_dir()
    ]
    if not files:
        raise InterpError(f"{folder} has no {', '.join(_SUFFIXES)} file. Name the file itself.")
    return files


def _records_of(path: Path, column: str, on_broken: OnBroken) -> Iterator[Record]:
    for number, (line, member, raw) in enumerate(_values_of(path, column, on_broken), 1):
        record = Record(path, line, number, {}, member)
        try:
            with located(record.place):
                record.fields.update(_fields(raw))
        except InterpError as error:
            on_broken(error)
        else:
            yield record


def _values_of(path: Path, column: str, on_broken: OnBroken) -> Iterator[tuple[int, str, Any]]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".eval":
        yield from ((1, name, sample) for name, sample in archived_samples(path, on_broken))
        return
    with open_text(path, strict=on_broken is refuse) as file:
        values = (
            table_records(file, path, column, on_broken)
            if suffix in _TABLES
            else json_records(file, path, on_broken)
        )
        yield from ((line, "", value) for line, value in values)


@contextmanager
def open_text(path: Path, *, strict: bool = True) -> Iterator[TextIO]:
    """Open a text file, detecting whether it is UTF-8, UTF-16 or UTF-32. It may be gzipped.

    If `strict` is false, a byte that cannot be decoded is passed through, so that only the record
    that holds it fails.
    """
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as binary:
        try:
            encoding = json.detect_encoding(binary.peek(4)[:4])
            yield TextIOWrapper(binary, encoding, "strict" if strict else "surrogateescape")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InterpError(f"{path} cannot be unpacked ({error}). Copy it again.") from error
        except UnicodeError as error:
            raise InterpError(
                f"{path} is not UTF-8 or UTF-16 text{_near(error)}. "
                "Save it as JSON Lines or CSV, in UTF-8."
            ) from error


def _near(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f" (at {error.object[max(error.start - 20, 0) : error.end + 20]!r})"


def _fields(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise InterpError('a record must be a JSON object, such as {"query": "..."}.')
    check_depth(record)
    fields = {as_key(key): value for key, value in record.items()}
    if len(fields) < len(record):
        raise InterpError("two keys differ only in case or spacing. Rename one.")
    return {k: v for k, v in fields.items() if v is not None and (v != "" or k in REPLY_KEYS)}
