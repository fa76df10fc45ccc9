"""The little that the regression check needs to know about a reply."""

from dataclasses import dataclass
from typing import Self

from interp.evaluation.trials import UNDECIDED, Trial
from interp.storage import fingerprint


@dataclass(frozen=True, kw_only=True, slots=True)
class Scored:
    """The verdict and scores of one trial, without the text of its conversation."""

    id: str
    sample: int
    condition: str
    unit: str
    """A hash that is shared by replies whose scores may be correlated."""
    action: str
    faults: list[str]
    scores: dict[str, float]

    @classmethod
    def of(cls, trial: Trial, request: str | None = None) -> Self:
        """Summarise a scored trial. Its `request` is by default the user's last message."""
        item = trial.item
        return cls(
            id=item.id,
            sample=trial.sample,
            condition=item.condition,
            # A study generalises to other tools, but the regression check only to other requests
            # for the same tools.
            unit=fingerprint([item.group, item.query if request is None else request])[:16],
            action=trial.action,
            faults=sorted(trial.faults),
            scores=trial.scores,
        )

    @property
    def undecided(self) -> bool:
        return self.action in UNDECIDED

    @property
    def failed(self) -> bool:
        return self.action == "failed"
