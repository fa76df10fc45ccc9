"""Choosing the spans of each prompt over which attention is summed."""

from collections.abc import Sequence

from interp.circuits.attending.schema import FIRST, LAST, OTHER, REASONING
from interp.circuits.prompts import PromptSet
from interp.engine import Model
from interp.engine.prompts.spans import SPANS, find_spans, is_span, span_indices
from interp.errors import InterpError

Spans = dict[str, Sequence[int]]
"""The token indices of each span of one prompt."""

_PARTS = [name for name in SPANS if name != "tools"]
_MOST_TOKENS_LISTED = 32


def choose_spans(model: Model, prompts: PromptSet, names: Sequence[str] | None) -> list[Spans]:
    """The named spans of each prompt, or by default spans that cover all of it."""
    located = find_spans(model.template, prompts.given)
    lengths = zip(map(len, prompts.encoded), map(len, prompts.tokens), strict=True)
    covers = [_cover(spans, *pair) for spans, pair in zip(located, lengths, strict=True)]
    if names is None:
        is_short_text = len(prompts) == 1 and not located[0]
        if is_short_text and len(prompts.tokens[0]) <= _MOST_TOKENS_LISTED:
            texts = (model.template.text_of([token]) for token in prompts.tokens[0])
            return [{f"{index}: {text!r}": [index] for index, text in enumerate(texts)}]
        return covers
    wanted = [names] if isinstance(names, str) else list(names)
    chosen: list[Spans] = [
        {n: span_indices(spans, n) if is_span(n) else cover.get(n, ()) for n in wanted}
        for spans, cover in zip(located, covers, strict=True)
    ]
    for name in wanted or [""]:
        if not any(spans.get(name) for spans in chosen):
            usable = (n for spans in (covers[0], located[0]) for n in spans if spans[n])
            raise InterpError(
                f"No prompt has the span {name!r}. The first has "
                f"{', '.join(dict.fromkeys(usable))}."
            )
    return chosen


def _cover(located: dict[str, range], prompt_length: int, length: int) -> Spans:
    """The parts of the prompt, and "other" for the template's text and any earlier turns."""
    spans: Spans = {
        FIRST: [0],
        **{name: span_indices(located, name) for name in _PARTS},
        REASONING: range(prompt_length, length - 1),
        LAST: [length - 1] if length > 1 else [],
    }
    covered = {index for span in spans.values() for index in span}
    return spans | {OTHER: [index for index in range(length) if index not in covered]}
