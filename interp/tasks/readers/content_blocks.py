"""Converts the content of a message, in any format, to parts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from interp.tasks.readers.coerce import as_blocks, as_text, first_of, type_of
from interp.tasks.readers.formats import FORMATS
from interp.tasks.readers.formats.format import Fields
from interp.tasks.readers.message_parts import Part, Text
from interp.tasks.readers.stray_calls import may_hold_call, not_understood

_Read = TypeVar("_Read")

_READERS = [format.block for format in FORMATS.values() if format.block]
# A tool may return any JSON, so a "type" other than these is data and not a kind of block.
_RESULT_BLOCKS = (
    *("text", "image", "image_url", "document", "input_text", "input_image", "input_file"),
    *("media", "image-data", "image-url", "image-file-id", "file-data", "file-url", "file-id"),
)


def first_reading(readers: Iterable[Callable[[Fields], _Read | None]], raw: Fields) -> _Read | None:
    """What the first format that recognises `raw` makes of it, or None if none does."""
    for read in readers:
        if (reading := read(raw)) is not None:
            return reading
    return None


def to_parts(content: Any, *, from_model: bool = False) -> Iterator[Part]:
    """Convert text or blocks. If they are `from_model`, an unknown kind of block is an error."""
    for block in as_blocks(content):
        if isinstance(block, Part):
            yield block
        elif not isinstance(block, dict):
            yield Text(block)
        elif (parts := first_reading(_READERS, block)) is None:
            yield _plain(block, from_model)
        else:
            if from_model and all(isinstance(part, Text) for part in parts) and parts:
                _check_keys(block)
            yield from parts


def to_text(content: Any) -> str:
    """The text of a string or a list of blocks. An image becomes "[image]", and so on."""
    if isinstance(content, str):
        return as_text(content, "a message's content")
    texts = (part.text for part in to_parts(content) if isinstance(part, Text))
    return "\n".join(filter(None, (as_text(text, "a message's content") for text in texts)))


def result_text(content: Any) -> str:
    """The text of what a tool returned, which is text, blocks or any other JSON."""
    if isinstance(content, dict) and content.keys() <= {"content", "isError", "is_error"}:
        content = content["content"] if _is_blocks(content.get("content")) else content
    if isinstance(content, str | None) or _is_blocks(content):
        return to_text(content)
    return to_text([Text.of_json(content)])


def _is_blocks(content: Any) -> bool:
    return (
        isinstance(content, list)
        and bool(content)
        and all(isinstance(block, Part) or type_of(block) in _RESULT_BLOCKS for block in content)
    )


def _plain(block: Fields, from_model: bool) -> Text:
    """Read a block that no format claims: as its text, as a placeholder, or as JSON."""
    text, kind = first_of(block, ("text", "refusal")), type_of(block)
    if from_model:
        if kind and ((text is None and "text" not in kind) or may_hold_call({"type": kind})):
            raise not_understood(f"a block of the type {kind!r:.60}")
        # A bare call stays JSON text, which is then parsed as any other reply is.
        if not (text is None and block.keys() == {"name", "arguments"}):
            _check_keys(block)
    elif may_hold_call({"type": kind}):
        raise not_understood(f"a block of the type {kind!r:.60}")
    if text is not None:
        return Text(text)
    return Text(f"[{kind}]") if kind else Text.of_json(block)


def _check_keys(block: Fields) -> None:
    prose = ("text", "content") if type_of(block) == "text" else ("text",)
    rest = {k: v for k, v in block.items() if not (k in prose and isinstance(v, str))}
    if may_hold_call(rest):
        raise not_understood(f"a block with the keys {', '.join(block):.100}")
