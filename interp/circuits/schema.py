"""The stored data that every analysis of a circuit shares."""

from typing_extensions import TypedDict

from interp.engine.schema import ModelInfo


class TargetInfo(TypedDict):
    """The number that an analysis explains: the log-sum-exp of some logits, less that of others."""

    name: str
    tokens: list[int]
    against: list[int]


class PromptsInfo(TypedDict):
    """The prompts that an analysis ran on."""

    count: int
    groups: int
    """The number of independent groups, usually tools, over which intervals are taken."""
    position: str
    """The token at which they were read: "last" or "decision"."""
    fingerprint: str
    """A hash of their token ids."""


class AnalysisData(TypedDict):
    """The keys that every analysis adds to results.json."""

    model: ModelInfo
    prompts: PromptsInfo
