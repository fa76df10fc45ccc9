"""The keys of the results that `study` and `compare` store."""

from typing import NotRequired

from pydantic import SkipValidation
from typing_extensions import TypedDict

from interp.divergence.schema import DivergenceData
from interp.evaluation.schema import EvaluationData, ReplyCardData, RunData
from interp.probing.schema import PatchingData, ProbingData
from interp.steering.schema import SteeringCard
from interp.tasks.schema import ItemsInfo


class StudyData(TypedDict):
    """The results.json of a `Study`. Each part repeats the results.json in its own subfolder."""

    behaviour: EvaluationData
    divergence: NotRequired[DivergenceData]
    probing: NotRequired[ProbingData]
    patching: NotRequired[PatchingData]
    steering: NotRequired[SteeringCard]
    missing: dict[str, str]
    """For each part that is absent, the error that stopped it."""
    replies: list[ReplyCardData]


# An argument is stored as it was given, such as max_new_tokens=1e3. The keys marked SkipValidation
# must therefore be present, but may hold another type.
class CompareSettings(TypedDict):
    """The arguments of `compare` that every remedy was scored under."""

    max_new_tokens: SkipValidation[int | None]
    seed: SkipValidation[int]
    system: SkipValidation[str | None]
    turns: NotRequired[SkipValidation[int | None]]


class RemedyData(TypedDict):
    """The stored form of an `Entry`, whose fields describe these keys."""

    name: SkipValidation[str]
    seconds: SkipValidation[float | None]
    size: int | None
    runs: dict[str, RunData]


class ComparisonSetup(TypedDict):
    """What the remedies of a comparison have in common."""

    judge: str
    items: dict[str, ItemsInfo]
    """Keyed by suite, which is one set of items."""
    settings: CompareSettings


class ComparisonData(ComparisonSetup):
    """The results.json of a `Comparison`."""

    remedies: list[RemedyData]
    """The first is the model with no remedy."""
