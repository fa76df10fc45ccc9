"""Reading the forms in which a caller may give prompts: items, text, messages, dicts and ids."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from numbers import Number
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from interp.engine.prompts.chat_template import ChatTemplate
from interp.errors import InterpError
from interp.tasks import Item, Tool
from interp.tasks.readers.exchanges import in_chat_format, logged_messages
from interp.tasks.readers.files import Record, located
from interp.tasks.readers.parse_item import parse_item

Prompt: TypeAlias = (
    Item
    | str
    | Sequence[Mapping[str, Any]]
    | Mapping[str, Any]
    | Sequence[int]
    | np.ndarray
    | Tensor
)
"""An item, text, a list of messages, a dict such as {"messages", "tools"}, or token ids."""

Prompts: TypeAlias = Sequence[Prompt]

_FORMS = "a list of items, of texts, of lists of messages, of dicts or of lists of token ids"


def read_prompts(prompts: Prompts) -> list[Item | str | list[int]]:
    """Turn messages and dicts into items, and arrays into lists. Items and text stay as they are.

    A dict is read like a line of an items file, except that a final assistant message is kept.
    """
    if hasattr(prompts, "columns"):
        raise InterpError(
            f"Prompts are {_FORMS}, not a table. Pass one of its columns, or "
            'frame.to_dict("records").'
        )
    is_one = isinstance(prompts, str | bytes | Mapping) or getattr(prompts, "ndim", 1) == 0
    if is_one or not isinstance(prompts, Sized) or any(map(_is_part_of_a_prompt, prompts)):
        raise InterpError(
            f"Prompts are {_FORMS}, and this is {reprlib.repr(prompts)}. "
            "Put a single prompt in a list of its own: [prompt]."
        )
    read = []
    for index, prompt in enumerate(prompts):
        with located(f"Prompt {index}"):
            read.append(_read(prompt, index))
    return read


def encode_prompts(template: ChatTemplate, prompts: Prompts) -> list[list[int]]:
    """The token ids of each prompt. Conversations go through the template, and text does not."""
    return [_encode(template, prompt) for prompt in read_prompts(prompts)]


def prompt_label(prompts: Prompts, index: int) -> str:
    """The name of one of the prompts, with which a message about it can begin."""
    prompt = list(prompts)[index]
    return f"Item {prompt.id}" if isinstance(prompt, Item) else f"Prompt {index}"


def _is_part_of_a_prompt(value: Any) -> bool:
    """Whether the value is one token id or one message."""
    if isinstance(value, Mapping):
        return "role" in value and "content" in value
    return isinstance(value, Number) or (isinstance(value, Tensor) and value.ndim == 0)


def _read(prompt: Any, index: int) -> Item | str | list[int]:
    if isinstance(prompt, Item | str):
        return prompt
    if isinstance(prompt, Mapping):
        return _to_item(prompt, index)
    if isinstance(prompt, bytes) or not isinstance(prompt, Iterable):
        raise InterpError(
            f"{reprlib.repr(prompt)} is not a prompt. Give an item, text, a list of messages, "
            "a dict or token ids."
        )
    if len(shape := tuple(getattr(prompt, "shape", [0]))) != 1:
        raise InterpError(f"its token ids have the shape {shape}. Give them as one row.")
    parts = prompt.tolist() if isinstance(prompt, np.ndarray | Tensor) else list(prompt)
    if parts and isinstance(parts[0], Mapping):
        return _to_item({"messages": parts}, index)
    return [part if type(part) is int else _token_id(part) for part in parts]


def _token_id(value: Any) -> int:
    try:
        if int(value) == value:
            return int(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InterpError(
        f"{reprlib.repr(value)} is neither a token id nor a message. An id is a whole number, and "
        'a message is a dict such as {"role": "user", "content": "Hello"}.'
    )


def _to_item(record: Mapping[str, Any], index: int) -> Item:
    if "input_ids" in record:
        raise InterpError('this is the output of a tokenizer. Give its "input_ids" alone.')
    fields = {str(key).lower(): value for key, value in record.items() if value is not None}
    tools = fields.get("tools")
    given = list(tools) if isinstance(tools, list | tuple) else []
    if given:
        fields["tools"] = [tool.to_json() if isinstance(tool, Tool) else tool for tool in given]
    fields = in_chat_format(fields)
    messages = logged_messages(fields).messages
    if not messages:
        raise InterpError("there are no messages. Add at least one.")
    parsed = parse_item(Record(Path("prompt"), index, index, fields), messages)
    # Reading tidies a schema, and a `Tool` must look the same here as it does in an `Item`.
    are_objects = given and all(isinstance(tool, Tool) for tool in given)
    return replace(
        parsed.item,
        tools=tuple(given) if are_objects else parsed.item.tools or (),
        group=parsed.group or parsed.item.group,
        split=parsed.split or parsed.item.split,
    )


def _encode(template: ChatTemplate, prompt: Item | str | list[int]) -> list[int]:
    if isinstance(prompt, Item):
        return template.encode([prompt])[0]
    if not isinstance(prompt, str):
        return prompt
    (tokens,), bos = template.tokenize([prompt]), template.tokenizer.bos_token_id
    # A model whose tokenizer adds a BOS token needs one, and only one.
    needs_bos = tokens and tokens[0] != bos and template.tokenizer.encode("a")[0] == bos
    return [bos, *tokens] if needs_bos else tokens
