"""Marks: the tokens of each prompt that the positions of some edits stand for.

They do not follow from a prompt's token ids. The same token can be the last of one prompt and lie
in the middle of another that begins alike. So marks are part of a cache key, and two prompts share
a prefix only as far as they have the same marks in it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Bool
from torch import Tensor

from interp.engine.hooks.edits.arguments import EditPosition, each
from interp.engine.hooks.edits.kinds import AnyEdit
from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.prompts.inputs import Prompts, prompt_label
from interp.engine.prompts.spans import span_tokens
from interp.engine.types import Tokens
from interp.errors import InterpError

Marks = tuple[list[int], ...]
"""One prompt's token indices, for each position that `positions_of` lists."""

_ABOVE_EVERY_ID = 2**32


def positions_of(edits: Sequence[AnyEdit]) -> list[Any]:
    """The distinct positions of the edits that have one."""
    return list(dict.fromkeys(edit.position for edit in edits if edit.position is not None))


def find_marks(
    edits: Sequence[AnyEdit], template: ChatTemplate, prompts: Prompts, tokens: Sequence[Tokens]
) -> list[Marks]:
    """The marks of each prompt. The list is empty if no edit has a position."""
    columns = [_indices(position, template, prompts, tokens) for position in positions_of(edits)]
    return list(zip(*columns, strict=True))


def tagged(prompts: Sequence[Tokens], marks: Sequence[Marks]) -> Sequence[Tokens]:
    """The prompts with other numbers for their marked tokens, so that those compare as unequal."""
    if not any(marks):
        return prompts
    tags: dict[tuple[int, int], int] = {}
    rows = [list(prompt) for prompt in prompts]
    for row, marked in zip(rows, marks, strict=True):
        for position, indices in enumerate(marked):
            # A prompt may have been cut short before some of its marks.
            for index in (index for index in indices if index < len(row)):
                tag, token = divmod(row[index], _ABOVE_EVERY_ID)
                row[index] = token + _ABOVE_EVERY_ID * tags.setdefault(
                    (tag, position), len(tags) + 1
                )
    return rows


def untagged(tokens: Tensor) -> Tensor:
    return tokens % _ABOVE_EVERY_ID


def is_marked(
    indices: Sequence[list[int]], rows: Tensor, positions: Tensor
) -> Bool[Tensor, "row column"]:
    """Whether each token of a pass, given by its prompt and its index there, is among `indices`."""
    marked = [row * _ABOVE_EVERY_ID + at for row, listed in enumerate(indices) for at in listed]
    return torch.isin(rows * _ABOVE_EVERY_ID + positions, torch.tensor(marked, dtype=torch.long))


def _indices(
    position: EditPosition, template: ChatTemplate, prompts: Prompts, tokens: Sequence[Tokens]
) -> list[list[int]]:
    if isinstance(position, str):
        return span_tokens(template, prompts, position)
    assert position is not None
    indices = each(position)
    for row, length in enumerate(map(len, tokens)):
        if outside := [index for index in indices if not -length <= index < length]:
            raise InterpError(
                f"{prompt_label(prompts, row)} has {length} tokens, so the edit's position "
                f"{outside[0]} is not in it. Use 0 to {length - 1}, or -1 to -{length} to count "
                "from the end. For tokens of the reply, give a `window`."
            )
    return [sorted({index % len(prompt) for index in indices}) for prompt in tokens]
