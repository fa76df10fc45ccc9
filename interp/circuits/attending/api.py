"""`attention`: sum each head's attention over the spans of the prompt."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from interp.circuits.attending.result import Attention
from interp.circuits.attending.schema import SpanAttention
from interp.circuits.attending.spans import choose_spans
from interp.circuits.heads import layers_with
from interp.circuits.intervals import group_mean, interval_at, interval_lists
from interp.circuits.prompts import PromptSet, ReadAt
from interp.engine import Model
from interp.engine.hooks import Edits
from interp.engine.loading import Source, open_model
from interp.engine.options import LoadOptions
from interp.errors import InterpError
from interp.statistics.jackknife import IntervalArray


def attention(
    model: Source,
    prompts: Any,
    *,
    spans: Sequence[str] | None = None,
    position: ReadAt | None = None,
    edit: Edits = None,
    **loading: Unpack[LoadOptions],
) -> Attention:
    """Measure how much each head attends from the decision token to each span of the prompt.

    Attention shows where a head looks, and not whether that matters to the output. The control is
    even attention, which gives each span the share that its length alone would earn.

    Args:
        model: A loaded model, a Hub id or a folder.
        prompts: A list of prompts as in `Model.encode`, or a single item or text.
        spans: The names of the spans, as in `Model.spans`. The default covers the whole prompt:
            "first token", "system", "query", "tool.name", "tool.description", "tool.parameters",
            "reasoning", "last token" and "other". For one short text, each token is a span.
        position: "last" reads from the last token of the prompt. "decision" lets a model that
            thinks finish its reasoning first, and is the default for conversations.
        edit: One or more edits to apply, as in `Model.generate`. A model that thinks writes its
            reasoning under them.
        **loading: Options of `load_model`, for a model given by name.

    Returns:
        Each head's mean share of attention to each span, on the prompts that have that span.

    Raises:
        InterpError: If a prompt is not valid, no prompt has one of the spans, or the model has no
            attention heads that can be read.

    Example:
        ```python
        result = interp.attention(model, interp.load_items("simpletoolhallu", tools=12))
        result.plot("tool.description")
        ```
    """
    loaded = open_model(model, loading)
    return read_attention(loaded, PromptSet.of(loaded, prompts, position, edit=edit), spans)


def read_attention(
    model: Model, prompts: PromptSet, names: Sequence[str] | None = None
) -> Attention:
    if not (layers := layers_with(model, "attn_pattern")):
        raise InterpError(
            f"No layer of {model.name} has attention patterns that the "
            f"{model.runtime.backend_name} backend can read. Try the native backend."
        )
    spans = choose_spans(model, prompts, names)
    activations = prompts.record(model, "attn_pattern", layers)
    shares: dict[str, dict[int, Tensor]] = {name: {} for name in spans[0]}
    for row, prompt_spans in enumerate(spans):
        (patterns,) = activations.select([row]).stack("attn_pattern")
        for name, indices in prompt_spans.items():
            if indices:
                shares[name][row] = patterns[..., list(indices)].sum(-1)
    groups = prompts.groups
    return Attention(
        model=model.describe(),
        prompts=prompts.describe(),
        layers=layers,
        spans={
            name: _summarise(
                torch.stack(list(rows.values())).numpy(),
                [len(spans[row][name]) / len(prompts.tokens[row]) for row in rows],
                [groups[row] for row in rows],
            )
            for name, rows in shares.items()
            if rows
        },
    )


def _summarise(shares: np.ndarray, even: list[float], groups: list[str]) -> SpanAttention:
    """`shares` has the shape [prompt, layer, head]."""

    def mean_share(values: np.ndarray) -> IntervalArray:
        return IntervalArray(*np.clip(list(vars(group_mean(values, groups)).values()), 0, 1))

    return {
        "n": len(groups),
        "even": float(np.mean(even)),
        "mean": interval_at(mean_share(shares.mean((1, 2)))),
        "heads": [interval_lists(mean_share(layer)) for layer in shares.swapaxes(0, 1)],
    }
