"""Reads CSV and TSV text as a stream of records, each with the line on which it starts."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TextIO

from interp.errors import InterpError, warn
from interp.tasks.readers import streaming
from interp.tasks.readers.coerce import PROMPT_KEYS, REPLY_KEYS, as_key
from interp.tasks.readers.streaming import UNDECODED, OnBroken, refuse

_LINES_ABOVE_HEADER = 50
_PROMPT_COLUMNS = PROMPT_KEYS | {"request", "input", "inputs", "contents", "traj", "attributes"}
_USUAL_COLUMNS = _PROMPT_COLUMNS | {*REPLY_KEYS, "id", "key", "label", "condition", "tools"}


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]

    def is_title_of(self, later: "_Header") -> bool:
        """Whether this is a title, such as "Question", above the line that names the columns."""
        mine, theirs = ([name for name in header.names if name] for header in (self, later))
        if len(mine) == 1:
            return len(theirs) > 1 and all(name.isidentifier() for name in theirs)
        usual = [len(_USUAL_COLUMNS.intersection(names)) for names in (mine, theirs)]
        return len(theirs) > len(mine) and usual[1] > usual[0]


def table_records(
    file: TextIO, path: Path, column: str, on_broken: OnBroken = refuse
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the rows of a table with their lines. Its header is the line that names `column`."""
    csv.field_size_limit(max(csv.field_size_limit(), streaming.MAX_RECORD_LENGTH))
    top = list(islice(file, _LINES_ABOVE_HEADER))
    header = _find_header(top, path, column)
    lines = chain(top[header.line :], file)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    has_warned = False
    while True:
        line = header.line + reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
            if any(cells[len(header.names) :]):
                raise csv.Error(f"{len(cells)} cells under {len(header.names)} column names")
        except StopIteration:
            return
        except csv.Error as error:
            last = header.line + reader.line_num
            lost = f" The row goes on to line {last}." if last > line else ""
            problem = (
                f"{error}. Put double quotes around a cell that holds {header.delimiter!r}, and "
                f"double each quote inside it.{lost}"
            )
            on_broken(InterpError(f"{path}, line {line}: {problem}"))
            continue
        pairs = list(zip_longest(header.names, cells, fillvalue=""))
        if "".join(cells) in ("", "```") or all(name == as_key(cell) for name, cell in pairs):
            continue
        if any(map(UNDECODED.search, cells)):
            problem = "the row is not UTF-8. Save the file in UTF-8."
            on_broken(InterpError(f"{path}, line {line}: {problem}"))
            continue
        # The first column of a data frame is its index, which has no name.
        if not has_warned and any(cell and not name for name, cell in pairs[1:]):
            has_warned = True
            warn(
                f"{path}, line {line}: a filled column has no name on line {header.line}, so it is "
                "left out. Name it, and remove any title above the column names."
            )
        yield line, {name: cell for name, cell in pairs if name}


def _find_header(top: list[str], path: Path, column: str) -> _Header:
    wanted = [PROMPT_KEYS, _PROMPT_COLUMNS] if column in PROMPT_KEYS else [frozenset([column])]
    headers = (header for names in wanted for header in _headers(top, names))
    if (header := next(headers, None)) is None:
        raise InterpError(
            f"{path} has no header in its first {_LINES_ABOVE_HEADER} lines. "
            f'Add a row of column names, one of them "{column}".'
        )
    below = (later for later in _headers(top, wanted[-1]) if later.line > header.line)
    if (later := next(below, None)) and header.is_title_of(later):
        header = later
    if twice := next((n for n in header.names if n and header.names.count(n) > 1), None):
        raise InterpError(f"{path}, line {header.line}: two columns are {twice!r}. Rename one.")
    return header


def _headers(top: list[str], wanted: frozenset[str]) -> Iterator[_Header]:
    """The lines that name one of the wanted columns."""
    for line, text in enumerate(top, 1):
        for delimiter in ",;\t|":
            # Column names are short, and a row of a log may be very long.
            cells = csv.reader([text[:10_000]], delimiter=delimiter, skipinitialspace=True)
            names = [as_key(cell) for cell in next(cells, [])]
            if not wanted.isdisjoint(names):
                yield _Header(line, delimiter, names)
                break
