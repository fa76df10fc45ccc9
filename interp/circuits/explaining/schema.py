"""The stored data of an explanation."""

from typing_extensions import TypedDict

from interp.circuits.attending.schema import AttentionData
from interp.circuits.direct.schema import DirectAttributionData
from interp.circuits.lens.schema import LensData
from interp.circuits.schema import AnalysisData
from interp.statistics.schema import IntervalLists
from interp.tasks.schema import ItemData

NEUTRAL_QUERY = "Hello."
"""What the user says in the prompt that a request is compared with."""

CALLS = ("call", "malformed_call")
"""The actions of a reply that opens a call."""


class JudgedReply(TypedDict):
    """A greedy reply, with what the judge made of it."""

    text: str
    action: str
    faults: list[str]
    reasons: list[str]


class DecidingHead(TypedDict):
    """One of the heads whose output moves furthest in the direction of the model's choice."""

    layer: int
    head: int
    change: float
    """How much more it writes to a call against a decline than for the neutral request."""
    attention: list[float]
    """Its attention from the decision token to each token."""


class GateReading(TypedDict):
    """What one gate of a steering intervention read. Its score and threshold are log-odds."""

    fault_type: str
    layer: int
    score: float | None
    """It is None if the reply never reached the token that the gate reads."""
    threshold: float
    is_open: bool


class FixEffect(TypedDict):
    """What a steering intervention does to the request."""

    layer: int
    """The first layer in which the decision token can differ."""
    gates: list[GateReading]
    reply: JudgedReply
    lens: IntervalLists | None
    """The log-odds of a call against a decline by layer, or None if the reply has no answer."""


class ExplanationData(AnalysisData):
    """The keys that an explanation adds to results.json."""

    item: ItemData
    judge: str
    reply: JudgedReply
    tokens: list[str]
    neutral: float
    changes: dict[str, float]
    heads: list[DecidingHead]
    fix: FixEffect | None
    lens: LensData
    attribution: DirectAttributionData
    attention: AttentionData | None
