"""Reads JSON and CSV text as a stream of records, each with the line on which it starts.

A streaming parser such as ijson stops at the first error. This reader is kept in its place because
it names the line of a broken record and then goes on to the next one.
"""

import csv
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

from interp.errors import InterpError
from interp.tasks.readers.coerce import MAX_DEPTH, PROMPT_KEYS, as_key

OnBroken = Callable[[InterpError], None]
"""A function that receives the error of a broken record. It raises, or returns to skip it."""

MAX_RECORD_LENGTH = 64_000_000

_CHUNK = 1 << 16
_WRAPPER_KEYS = ("items", "data", "rows")
_LINES_ABOVE_HEADER = 50
_UNDECODED = re.compile("[\udc80-\udcff]")
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")


def refuse(error: InterpError) -> None:
    """The default `OnBroken`, which stops at the first broken record."""
    raise error


def json_records(
    file: TextIO, path: Path, on_broken: OnBroken = refuse
) -> Iterator[tuple[int, Any]]:
    """Yield JSON values with their lines, whether they follow one another or form a list.

    Only one record is held in memory at a time.
    """
    stream = _JsonStream(file, path)
    opened_on = None
    while start := stream.peek():
        line = stream.line
        if start == ("]" if opened_on else "["):
            stream.advance(stream.at + 1)
            opened_on = None if opened_on else line
            continue
        try:
            records = _unwrapped(stream.value())
        except InterpError as error:
            on_broken(error)
            stream.skip_record()
            # A stray line such as "[INFO] ..." opens no list.
            opened_on = None if opened_on == line else opened_on
            continue
        for record in records:
            yield line, record
    if opened_on:
        place = f"{path}, line {stream.line}"
        on_broken(InterpError(f"{place}: the list has no closing ]. Is it cut off?"))


def _unwrapped(value: Any) -> list[Any]:
    """The records inside a wrapper such as {"data": [...]}, or else the value itself."""
    if isinstance(value, dict) and PROMPT_KEYS.isdisjoint(map(as_key, value)):
        return next((value[k] for k in _WRAPPER_KEYS if isinstance(value.get(k), list)), [value])
    return [value]


class _JsonStream:
    """A buffer over a file, from which JSON values are decoded while lines are counted."""

    # NaN is how pandas writes an empty cell.
    _decoder = json.JSONDecoder(parse_constant=lambda _: None)

    def __init__(self, file: TextIO, path: Path) -> None:
        self.file, self.path = file, path
        self.text, self.at, self.line = "", 0, 1
        self.indent = 0

    def advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def peek(self) -> str:
        """The first character of the next record, or "" at the end of the file."""
        while True:
            gap = _BETWEEN_RECORDS.match(self.text, self.at)
            if gap and "\n" in gap[0]:
                self.indent = len(gap[0].rpartition("\n")[2])
            self.advance(gap.end() if gap else self.at)
            if self.at < len(self.text) or not self._read_more():
                return self.text[self.at : self.at + 1]

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decoder.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                # No token spans lines, so only an error on the last line may be the buffer's end.
                if "\n" in self.text[error.pos :] or not self._read_more():
                    raise self._broken(error) from None
            except RecursionError:
                raise self._error(f"nested more than {MAX_DEPTH} deep. Flatten it.") from None
            except ValueError:
                raise self._error("a number is too long. Put it in quotes.") from None
            else:
                if _UNDECODED.search(self.text, self.at, end):
                    raise self._error("the record is not UTF-8. Save the file in UTF-8.")
                self.advance(end)
                return value

    def skip_record(self) -> None:
        """Skip a broken record, by moving to the next line that is indented no deeper than it."""
        start = re.compile(rf"\n(?:[^\s\]}}]|[ \t]{{0,{self.indent}}}\{{)")
        while not (match := start.search(self.text, self.at)):
            self.advance(max(self.at, len(self.text) - self.indent - 2))
            if not self._read_more():
                return self.advance(len(self.text))
        return self.advance(match.start() + 1)

    def _read_more(self) -> bool:
        held = len(self.text) - self.at
        if held > MAX_RECORD_LENGTH:
            raise self._error(
                f"the record is broken or longer than {MAX_RECORD_LENGTH:,} characters. "
                "Write one record a line."
            )
        more = self.file.read(max(held, _CHUNK))
        if more:
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)

    def _broken(self, error: json.JSONDecodeError) -> InterpError:
        near = self.text[max(error.pos - 30, self.at) : error.pos + 30]
        return self._error(
            f"the record is not valid JSON ({error.msg.removesuffix(' at')} near {near!r}). "
            "Fix or remove it. A table needs a name that ends in .csv."
        )

    def _error(self, problem: str) -> InterpError:
        return InterpError(f"{self.path}, line {self.line}: {problem}")


def table_records(file: TextIO, path: Path, column: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the rows of a table with their lines. Its header is the first line naming `column`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_LENGTH))
    header_line, delimiter, header = _find_header(file, path, column)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            pairs = list(zip_longest(header, cells, fillvalue=""))
            if any(cells[len(header) :]):
                raise csv.Error(f"{len(cells)} cells under {len(header)} column names")
            is_blank = "".join(cells) in ("", "```")
            if not is_blank and any(name != as_key(cell) for name, cell in pairs):
                yield line, {name: cell for name, cell in pairs if name}
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InterpError(
            f"{path}, line {line}: {error}. Put double quotes around a cell that holds "
            f"{delimiter!r}, and double each quote inside it."
        ) from error


def _find_header(file: TextIO, path: Path, column: str) -> tuple[int, str, list[str]]:
    names = PROMPT_KEYS if column in PROMPT_KEYS else frozenset([column])
    for line, text in enumerate(islice(file, _LINES_ABOVE_HEADER), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            header = [as_key(cell) for cell in cells]
            if names.isdisjoint(header):
                continue
            if twice := next((name for name in header if name and header.count(name) > 1), None):
                raise InterpError(f"{path}, line {line}: two columns are {twice!r}. Rename one.")
            return line, delimiter, header
    raise InterpError(
        f"{path} has no header in its first {_LINES_ABOVE_HEADER} lines. "
        f'Add a row of column names, one of them "{column}".'
    )
