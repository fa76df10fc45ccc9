"""Streams the records of a JSON Lines, JSON or CSV file, each with its file name and line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from typing import Any, TextIO

from interp.errors import InterpError
from interp.tasks.readers.coerce import REPLY_KEYS, as_key, check_depth
from interp.tasks.readers.streaming import OnBroken, json_records, refuse, table_records

_TABLES = (".csv", ".tsv")
_SUFFIXES = (".jsonl", ".ndjson", ".json", *_TABLES)


@dataclass(frozen=True)
class Record:
    """One JSON object or table row of a file, and where it was read."""

    path: Path
    line: int
    number: int
    """Its position among the file's records, from 1."""
    fields: dict[str, Any]
    """Its content, with keys in lower case. Empty values are left out, except an empty reply."""

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put a file name and line in front of the message of any `InterpError` raised inside."""
    try:
        yield
    except InterpError as error:
        raise InterpError(f"{place}: {error}") from error


def read_rows(
    path: Path, *, column: str = "query", on_broken: OnBroken = refuse
) -> Iterator[Record]:
    """Read the records of a file, or of the files directly inside a folder in order of name.

    The header of a table is the first line that names `column`. The error of a broken JSON record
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
    is_table = path.suffix.lower() in _TABLES
    with open_text(path, strict=is_table or on_broken is refuse) as file:
        records = (
            table_records(file, path, column) if is_table else json_records(file, path, on_broken)
        )
        for number, (line, raw) in enumerate(records, 1):
            try:
                with located(f"{path}, line {line}"):
                    fields = _fields(raw)
            except InterpError as error:
                on_broken(error)
            else:
                yield Record(path, line, number, fields)


@contextmanager
def open_text(path: Path, *, strict: bool = True) -> Iterator[TextIO]:
    """Open a text file, detecting whether it is UTF-8, UTF-16 or UTF-32.

    If `strict` is false, a byte that cannot be decoded is passed through, so that only the record
    that holds it fails.
    """
    with path.open("rb") as binary:
        encoding = json.detect_encoding(binary.peek(4)[:4])
        try:
            yield TextIOWrapper(binary, encoding, "strict" if strict else "surrogateescape")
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
