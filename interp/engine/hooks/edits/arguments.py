"""Converting what a caller passes to an edit into the few types that the engine works with."""

import operator
import reprlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp.engine.prompts.spans import SPANS, is_span
from interp.errors import InterpError

EditPosition = int | str | Sequence[int] | None
"""Tokens of a prompt: an index, several indices, or the name of a span. None is every token."""


def set_fields(frozen: object, **fields: Any) -> None:
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


def as_tensor(value: Any, name: str) -> Tensor:
    """A tensor as it is, or an array, a list or a number as a tensor in fp32."""
    if isinstance(value, Tensor):
        return value
    with suppress(TypeError, ValueError, RuntimeError):
        if (array := np.asarray(value)).dtype.kind in "iuf":
            return torch.from_numpy(array.astype(np.float32))
    raise InterpError(f"`{name}` is {reprlib.repr(value)}. Give a tensor or an array of numbers.")


def as_layer(layer: Any) -> Any:
    """A layer that `argmax` chose is a tensor, which would equal no key of a dict."""
    return layer.tolist() if isinstance(layer, Tensor) else layer


def as_indices(value: Any, name: str) -> int | tuple[int, ...] | None:
    """One whole number, or several as a tuple."""
    listed: Any = value.tolist() if isinstance(value, Tensor | np.ndarray) else value
    if listed is None:
        return None
    is_many = isinstance(listed, Iterable)
    indices: list[Any] = list(listed) if is_many else [listed]
    with suppress(TypeError):
        if indices and not any(isinstance(index, bool) for index in indices):
            return tuple(map(operator.index, indices)) if is_many else operator.index(listed)
    raise InterpError(
        f"`{name}` is {reprlib.repr(value)}. Give a whole number, or a list of at least one."
    )


def as_position(position: Any) -> EditPosition:
    if not isinstance(position, str):
        return as_indices(position, "position")
    if position in ("last", "all"):
        return -1 if position == "last" else None
    if position == "choice":
        raise InterpError(
            "An edit cannot know the choice point before the reply is written. "
            "Use window=interp.choice_point(model, items).window()."
        )
    if not is_span(position):
        raise InterpError(
            f"An edit has no position {position!r}. Use a token index, or a span of the prompt: "
            f"{', '.join(SPANS)}. For the decision token and those after it, give a `window`."
        )
    return position


def each(indices: int | Sequence[int]) -> list[int]:
    return [indices] if isinstance(indices, int) else list(indices)
