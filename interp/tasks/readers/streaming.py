"""Reads JSON text as a stream of records, each with the line on which it starts.

A streaming parser such as ijson stops at the first error. This reader is kept in its place because
it names the line of a broken record and then goes on to the next one.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from interp.errors import InterpError
from interp.tasks.readers.coerce import MAX_DEPTH, PROMPT_KEYS, as_key

OnBroken = Callable[[InterpError], None]
"""A function that receives the error of a broken record. It raises, or returns to skip it."""

MAX_RECORD_LENGTH = 64_000_000
UNDECODED = re.compile("[\udc80-\udcff]")
"""Matches a byte that could not be decoded."""

_CHUNK = 1 << 16
_WRAPPER_KEYS = ("items", "data", "rows", "samples", "runs", "spans", "traces")
_RECORD_KEYS = PROMPT_KEYS | {"request", "input", "inputs", "contents", "traj", "observations"}
_INSPECT_LOG = re.compile(r'\{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval":')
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
        if _INSPECT_LOG.match(stream.text, stream.at):
            yield from _samples(stream, on_broken)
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


def _samples(stream: "_JsonStream", on_broken: OnBroken) -> Iterator[tuple[int, Any]]:
    """Yield the samples of an Inspect log, which is one object that may be larger than memory."""
    try:
        stream.expect("{")
        while stream.peek() != "}":
            key = stream.value()
            stream.expect(":")
            if stream.peek() != "[" or key != "samples":
                stream.value()
                continue
            stream.expect("[")
            while stream.peek() != "]":
                yield stream.line, stream.value()
            stream.expect("]")
        stream.expect("}")
    except InterpError as error:
        on_broken(InterpError(f"{error} The rest of the file is left out."))
        stream.skip_rest()


def _unwrapped(value: Any) -> list[Any]:
    """The records inside a wrapper such as {"data": [...]}, or else the value itself."""
    if isinstance(value, dict) and _RECORD_KEYS.isdisjoint(map(as_key, value)):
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

    def expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._error(f"the log is not valid JSON, since {mark!r} is missing.")
        self.advance(self.at + 1)

    def skip_rest(self) -> None:
        self.advance(len(self.text))
        while self._read_more():
            self.advance(len(self.text))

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
                if UNDECODED.search(self.text, self.at, end):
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
