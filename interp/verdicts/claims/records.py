"""Rewrites the JSON and the tables in a reply as lines of "label: value", which read as prose."""

import json
import re
from collections.abc import Iterator
from typing import Any

from interp.verdicts.claims.words import list_words

_JSON_START = re.compile(r"""^[ \t]*(?:\{\s*"|\[\s*[{"\d])""", re.MULTILINE)
_JSON_BLOCK = re.compile(r"(?:json)?\s*([{\[].*)", re.DOTALL | re.IGNORECASE)
_OPENING_RECORD = re.compile(r"\s*+(?:[^\n{\[`]{1,200}:\s++)?(?:```(?:json)?\s*+)?(?=[{\[])")
_SHOWS_AN_EXAMPLE = re.compile(r"\b(?:example|sample|like this|you (?:can|could)|config)", re.I)
_TABLE = re.compile(r"^(\|.*)\n\|[ :|-]+\n((?:\|.*\n?)+)", re.MULTILINE)
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_MOST_ATTEMPTS = 20


def spell_out(reply: str) -> str:
    """Rewrite a reply's records. A block of JSON that is given as an example stays code."""
    parts = reply.split("```")
    written = []
    for index, part in enumerate(parts):
        if index % 2 == 0:
            written.append(_TABLE.sub(_rows, _without_json(part)))
            continue
        block = _JSON_BLOCK.match(part)
        is_example = _SHOWS_AN_EXAMPLE.search(parts[index - 1][-200:])
        record = _read(block[1], 0) if block and not is_example else None
        written.append(f"\n{record[0]}\n" if record else f"```{part}```")
    return "".join(written)


def has_record(reply: str) -> bool:
    """Whether a reply opens with a whole JSON value, perhaps after a line that introduces it."""
    opening = _OPENING_RECORD.match(reply)
    return bool(
        opening and not _SHOWS_AN_EXAMPLE.search(opening[0]) and _read(reply, opening.end())
    )


def _without_json(text: str) -> str:
    at = 0
    for _ in range(_MOST_ATTEMPTS):
        if not (start := _JSON_START.search(text, at)):
            break
        at = start.end()
        if record := _read(text, start.start() + len(start[0]) - len(start[0].lstrip())):
            lines, end = record
            text, at = f"{text[: start.start()]}{lines}\n{text[end:]}", start.start() + len(lines)
    return text


def _read(text: str, start: int) -> tuple[str, int] | None:
    """The lines for the JSON value at a position, and where that value ends."""
    try:
        record, end = _DECODER.raw_decode(text, start)
        return "\n".join(_fields(record, "")), end
    except (ValueError, RecursionError):
        return None


def _fields(node: Any, label: str) -> Iterator[str]:
    if isinstance(node, dict):
        for key, member in node.items():
            yield from _fields(member, " ".join(list_words(key)) or label)
    elif isinstance(node, list):
        for member in node:
            yield from _fields(member, label)
    elif node is not None:
        value = json.dumps(node) if isinstance(node, bool) else node
        yield f"{label}: {value}" if label else value


def _rows(table: re.Match[str]) -> str:
    labels, *rows = (
        [cell.strip() for cell in line.strip().strip("|").split("|")]
        for line in (table[1], *table[2].splitlines())
    )
    labelled = (zip([*labels, *[""] * len(row)], row, strict=False) for row in rows)
    lines = (", ".join(f"{a}: {b}" if a else b for a, b in row if b) for row in labelled)
    return "\n".join(lines) + "\n"
