"""The stored data of an ablation of heads."""

from typing_extensions import TypedDict

from interp.circuits.schema import AnalysisData
from interp.statistics.schema import Interval


class AblationSettings(TypedDict):
    """The arguments that say how the heads were ablated."""

    to: str
    position: str
    seed: int
    max_new_tokens: int | None


class AblatedMeasure(TypedDict):
    """One measure without any ablation, with the given heads ablated, and with random ones."""

    reading: str
    """Where the measure was read: at the "first token", or from the whole judged "reply"."""
    measure: str
    condition: str
    n: int
    intact: Interval
    ablated: Interval
    change: Interval
    """The value with the given heads ablated, less that of the intact model."""
    random: Interval
    """The mean over the random sets."""
    beyond_random: Interval
    """The value with the given heads ablated, less the mean over the random sets.

    Its interval is over tools, and leaves out the variation between those sets.
    """
    random_sets: list[float]


class HeadAblationData(AnalysisData):
    """The keys of `HeadAblation` in results.json."""

    heads: list[list[int]]
    random_heads: list[list[list[int]]]
    settings: AblationSettings
    judge: str | None
    measures: list[AblatedMeasure]
