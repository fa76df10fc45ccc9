"""The keys of a `ChoicePoint`, as its results.json stores them."""

from typing_extensions import TypedDict

from interp.circuits.schema import AnalysisData
from interp.engine.choice.locate import Basis
from interp.statistics.schema import IntervalLists, Mean


class Branch(TypedDict):
    """The reply that the model writes when one token of its reasoning is replaced."""

    cut: int
    """The number of the reasoning's tokens that were kept."""
    log_probability: float
    """That of the token that was put in."""
    text: str
    """The reply from that token on."""
    changed: bool | None
    """Whether only one of it and the written reply calls. It is None if it has no answer."""


class ReplyChoice(TypedDict):
    """One reply, with the log-odds of a call against any other token along its reasoning."""

    id: str
    group: str
    condition: str
    reply: str
    tokens: list[str]
    """The text of each token of the reasoning."""
    cuts: list[int]
    """How many of those tokens each reading kept."""
    log_odds: list[float]
    basis: Basis
    cut: int
    """The number of the reasoning's tokens before the one that makes the choice."""
    index: int
    """The index of the position "choice" in the prompt followed by the reply."""
    after: str
    """The text of the token at that index."""
    called: bool
    contradicts: bool | None
    other: Branch | None
    """The fork at the choice point."""
    control: Branch | None
    """The likeliest fork at any other token."""


class AlignedCurves(TypedDict):
    """The mean log-odds of a call against any other token near the choice, over `n` replies."""

    n: int
    written: IntervalLists
    """It has a value for each of the result's `offsets`."""
    other: IntervalLists | None
    """This and `control` have a value for each offset above 0."""
    control: IntervalLists | None


class ChoiceRates(TypedDict):
    """Shares of the replies. Each is None if no reply counts towards it."""

    inside: Mean
    """The choice is made inside the reasoning."""
    changed: Mean | None
    """The fork at the choice point changes the answer. It was selected for being likely to."""
    control: Mean | None
    """A fork at another token, which was not selected by its outcome, changes the answer."""
    contradiction: Mean | None
    agreement: Mean
    """The sign of the log-odds after the whole reasoning says whether the reply called."""


class ChoiceSettings(TypedDict):
    """The arguments of `choice_point` that bound its work."""

    max_new_tokens: int
    cuts: int
    forks: int


class Cue(TypedDict):
    """Tokens that come just before the choice."""

    tokens: list[int]
    text: str


class ChoiceData(AnalysisData):
    """The keys that a `ChoicePoint` adds to results.json."""

    settings: ChoiceSettings
    replies: list[ReplyChoice]
    rates: ChoiceRates
    offsets: list[int]
    curves: dict[str, AlignedCurves]
    cues: list[Cue]
    cued: int
