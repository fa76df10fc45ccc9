"""Finds the lists in a JSON result, whose lengths and totals a reply may state."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_DEEPEST_COLUMN = 3


@dataclass(frozen=True)
class Table:
    """A list in a result."""

    length: int
    totals: tuple[float, ...]
    """The sum of each column of numbers."""
    is_inner: bool
    """Whether it lies inside the result. Such a list tends to hold the parts of one thing."""


def read_tables(result: str) -> list[Table]:
    """The tables of a result. An object whose values are all objects is one too."""
    try:
        whole = json.loads(result, parse_int=float)
    except (ValueError, RecursionError):
        return []
    tables, waiting = [], [whole]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict | list):
            rows = list(node.values()) if isinstance(node, dict) else node
            waiting += rows
            if isinstance(node, list) or all(isinstance(row, dict) for row in rows):
                tables.append(Table(len(rows), _totals(rows), is_inner=node is not whole))
    return tables


def _totals(rows: list[Any]) -> tuple[float, ...]:
    totals: dict[tuple[str, ...], float] = defaultdict(float)
    for row in rows:
        for column, number in _cells(row, ()):
            totals[column] += number
    return tuple(map(abs, totals.values()))


def _cells(node: Any, column: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], float]]:
    if isinstance(node, float):
        yield column, node
    elif isinstance(node, dict) and len(column) < _DEEPEST_COLUMN:
        for key, cell in node.items():
            yield from _cells(cell, (*column, key))
