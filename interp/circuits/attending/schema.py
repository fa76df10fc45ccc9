"""The stored data of an analysis of attention."""

from typing_extensions import TypedDict

from interp.circuits.schema import AnalysisData
from interp.statistics.schema import Interval, IntervalLists

FIRST, LAST, REASONING, OTHER = "first token", "last token", "reasoning", "other"
"""The names of the spans that are added to those of `Model.spans`."""


class SpanAttention(TypedDict):
    """The share of attention that one span gets, on the `n` prompts that have it."""

    n: int
    even: float
    """The share that it would get if every token got the same."""
    mean: Interval
    """The mean over all heads."""
    heads: list[IntervalLists]
    """For each of the result's `layers`, the share from each head."""


class AttentionData(AnalysisData):
    """The keys that an analysis of attention adds to results.json."""

    layers: list[int]
    spans: dict[str, SpanAttention]
