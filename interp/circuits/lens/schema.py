"""The stored data of a logit lens."""

from typing_extensions import TypedDict

from interp.circuits.schema import AnalysisData, TargetInfo
from interp.statistics.schema import IntervalLists


class LikelyToken(TypedDict):
    """A token with its mean probability over the prompts."""

    text: str
    probability: float


class LensCurve(TypedDict):
    """What the lens reads at each layer, for one set of prompts."""

    n: int
    target: IntervalLists
    probability: list[float]
    """The mean probability of the target's tokens together."""
    likeliest: list[list[LikelyToken]]


class LensData(AnalysisData):
    """The keys that a logit lens adds to results.json."""

    target: TargetInfo
    seed: int
    curves: dict[str, LensCurve]
    random: IntervalLists
