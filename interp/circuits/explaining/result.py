"""`Explanation`, the result of `explain`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.circuits.attending.result import Attention
from interp.circuits.direct.result import DirectAttribution
from interp.circuits.explaining.page import build_report
from interp.circuits.explaining.schema import DecidingHead, ExplanationData, FixEffect, JudgedReply
from interp.circuits.lens.result import ALL, LogitLens
from interp.circuits.result import Analysis
from interp.reports import Report, Result
from interp.tasks.schema import ItemData

_ANALYSES: dict[str, type[Analysis]] = {
    "lens": LogitLens,
    "attribution": DirectAttribution,
    "attention": Attention,
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Explanation(Analysis):
    """Why a model called a tool, or did not, on one request.

    Attributes:
        model: The model that replied.
        prompts: A description of the one prompt.
        item: The request, as a line of an items file.
        judge: The name of the judge that labelled the replies.
        reply: The model's own reply, with its verdict.
        tokens: The text of each token, up to the decision token.
        neutral: The log-odds of a call against a decline if the user only says hello, with the
            same tools. They do not say how likely a call is, since that reply may be neither.
        changes: How much more each head and MLP writes to the log-odds than it does then.
        heads: The heads that change most in the direction of the model's choice.
        fix: The gates' scores and the reply with the fix, or None if no intervention was given.
        lens: The log-odds of a call against a decline at each layer.
        attribution: What each component writes to those log-odds.
        attention: Each head's attention to each span, or None if the model has no such heads.
    """

    kind: ClassVar[str] = "circuits.explanation"
    _schema: ClassVar[type] = ExplanationData

    item: ItemData
    judge: str
    reply: JudgedReply
    tokens: list[str]
    neutral: float
    changes: dict[str, float]
    heads: list[DecidingHead]
    fix: FixEffect | None
    lens: LogitLens
    attribution: DirectAttribution
    attention: Attention | None

    def to_frame(self) -> pd.DataFrame:
        """List the components as `DirectAttribution.to_frame` does, with their `change`."""
        frame = self.attribution.to_frame()
        return frame.assign(change=frame["component"].map(self.changes))

    def plot(self) -> go.Figure:
        """Draw the log-odds of a call against a decline by layer, with and without any fix."""
        unfixed, fix = self.lens.curves[ALL]["target"], self.fix
        acts = fix and (not fix["gates"] or any(gate["is_open"] for gate in fix["gates"]))
        if not (fix and acts and fix["lens"]):
            return self.lens._figure({"this request": unfixed})
        # Before the fix's own layer, the two lines would hide each other.
        start = max(fix["layer"] - 1, 0)
        fixed = fix["lens"].copy()
        fixed["value"] = [*[None] * start, *fixed["value"][start:]]
        return self.lens._figure({"without the fix": unfixed, "with the fix": fixed})

    def _report(self) -> Report:
        return build_report(self)

    def _payload(self) -> Mapping[str, Any]:
        payload = dict(super()._payload())
        return payload | {key: payload[key] and payload[key]._payload() for key in _ANALYSES}

    @classmethod
    def _restore(cls, data: Any, folder: Path) -> Result:
        parts = {key: data[key] and _ANALYSES[key]._restore(data[key], folder) for key in _ANALYSES}
        return super()._restore({**data, **parts}, folder)
