"""The keys that every results.json has."""

from typing import NotRequired

from typing_extensions import TypedDict


class ProtocolInfo(TypedDict):
    """A paper's protocol that a run followed, with its figures and the run's deviations from it."""

    name: str
    figures: list[str]
    deviations: list[str]


class ResultHeader(TypedDict):
    """The keys that say what a results.json holds and which library versions wrote it."""

    format_version: int
    kind: str
    protocol: NotRequired[ProtocolInfo]
    libraries: dict[str, str]
