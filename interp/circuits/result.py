"""`Analysis`, the base class of the results in this package."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.circuits.schema import PromptsInfo
from interp.engine.schema import ModelInfo
from interp.reports import Result
from interp.reports.finishing import finish


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Analysis(Result):
    """A result about one model and one set of prompts. Its `_schema` extends `AnalysisData`.

    Attributes:
        model: The model that was analysed.
        prompts: The number of prompts and groups, and the token at which they were read.
    """

    model: ModelInfo
    prompts: PromptsInfo

    @property
    def _sample(self) -> str:
        """The size of the sample in words, such as "24 prompts in 12 groups"."""
        count, groups = self.prompts["count"], self.prompts["groups"]
        text = f"{count} prompt{'' if count == 1 else 's'}"
        return text if groups == count else f"{text} in {groups} group{'' if groups == 1 else 's'}"

    def _titled(self, figure: go.Figure, subject: str) -> go.Figure:
        """Name the figure's subject, model and sample above it."""
        return finish(figure, subject, self.model["name"], self._sample)

    def _with_ends(self, table: pd.DataFrame, value: str = "value") -> list[pd.Series]:
        """A table's values for `add_bars`, with their intervals if the sample has any."""
        ends = ["low", "high"] if self.prompts["groups"] > 1 else []
        return [table[name] for name in (value, *ends)]

    def _provenance(self, *fields: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*fields, "prompts", "model")}
